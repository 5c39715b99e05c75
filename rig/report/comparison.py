"""Differences between specimens at matching states, with their 95% intervals."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from acquisition.axes import AXES
from acquisition.blocks import Conditions
from acquisition.signals import convert_for_display, convert_result_name
from labeling.geometry import StateGeometry
from rig.control.run_record import Result, Run
from rig.report.formatting import format_conditions

MEASUREMENTS = {  # by column of `tirerig revolutions`: name and unit
    "contact_length_mm": ("contact length", "mm"),
    "rolling_radius_mm": ("rolling radius", "mm"),
    "contact_angle_deg": ("contact angle", "deg"),
    "entry_peak_ratio": ("entry peak", ""),
    "exit_peak_ratio": ("exit peak", ""),
}
_STATE_TOLERANCE = 0.005  # relative, so that 29 psi matches 200 kPa
_MAX_MEASURED_DIFFERENCE = 0.01  # relative, of the load, pressure or speed at a matching state
_MAX_TEMPERATURE_DIFFERENCE_K = 5.0


@dataclass(frozen=True)
class Specimen:
    """What one campaign holds of one tire."""

    letter: str
    campaign: Path
    tire: str
    identity: dict[str, str]  # sensor, operator and calibration
    runs: list[Run]
    states: list[StateGeometry]
    simulated: bool
    remark: str = ""  # why its takes have no states


class Estimate(NamedTuple):
    value: float
    standard_error: float  # NaN if unknown
    degrees_of_freedom: float


class Difference(NamedTuple):
    """One specimen against the first, in display units."""

    quantity: str
    state: str  # or the protocol that gave the result
    unit: str
    letter: str
    reference: float
    value: float
    uncertainty: float  # half the width of the difference's 95% interval; NaN if unknown

    @property
    def difference(self) -> float:
        return self.value - self.reference


def match_states(reference: Specimen, other: Specimen) -> list[tuple[StateGeometry, StateGeometry]]:
    """Pair the states with equal labels and conditions. One without a load, pressure or speed has no pair."""
    pairs = [
        (first, second)
        for first in reference.states
        for second in other.states
        if _is_same_state(first, second)
    ]
    return sorted(pairs, key=lambda pair: _get_conditions(pair[0]).to_tuple()[::-1])


def format_state(state: StateGeometry, *, with_load: bool = True) -> str:
    recording = state.recordings[0]
    conditions = format_conditions(recording.conditions, recording.signals_by_name)
    return ", ".join(filter(None, [*conditions[not with_load :], recording.label]))


def compute_differences(reference: Specimen, other: Specimen) -> Iterator[Difference]:
    def make_difference(name: str, state: str, unit: str, first: Estimate, second: Estimate) -> Difference:
        uncertainty, display_unit = convert_for_display(
            compute_interval(first, second), unit, is_difference=True
        )
        values = (convert_for_display(estimate.value, unit)[0] for estimate in (first, second))
        return Difference(name, state, display_unit, other.letter, next(values), next(values), uncertainty)

    first_results, second_results = _collect_results(reference), _collect_results(other)
    for (protocol, name, unit), (_, estimate) in first_results.items():
        if match := second_results.get((protocol, name, unit)):
            yield make_difference(convert_result_name(name), protocol, unit, estimate, match[1])

    pairs, series = match_states(reference, other), defaultdict(list)
    for pair in pairs:
        if all({"load", "travel"} <= state.means.keys() for state in pair):
            series[format_state(pair[0], with_load=False)].append(pair)
    for text, members in series.items():
        first, second = (_fit_stiffness(states) for states in zip(*members, strict=True))
        if first and second:
            yield make_difference("stiffness over the takes", text, "N/mm", first, second)

    for column, (name, unit) in MEASUREMENTS.items():
        for pair in pairs:
            if all(column in state.means for state in pair):
                estimates = [Estimate(state.means[column], *state.standard_errors[column]) for state in pair]
                yield make_difference(name, format_state(pair[0]), unit, *estimates)


def compute_interval(first: Estimate, second: Estimate) -> float:
    """Return half the width of Welch's 95% interval for the difference."""
    variance = first.standard_error**2 + second.standard_error**2
    if not variance > 0:
        return math.nan
    denominator = sum(item.standard_error**4 / item.degrees_of_freedom for item in (first, second))
    return float(stdtrit(variance**2 / denominator if denominator else math.inf, 0.975)) * variance**0.5


def list_warnings(reference: Specimen, other: Specimen) -> Iterator[str]:
    """Yield what makes the two less comparable than the intervals suggest, and what was left out."""
    both, pairs = f"{reference.letter} and {other.letter}", match_states(reference, other)
    if reference.simulated != other.simulated:
        yield f"Only one of {both} is SIMULATED."
    machines = [{run.machine for run in specimen.runs} for specimen in (reference, other)]
    if all(machines) and machines[0] != machines[1]:
        yield f"{both} ran on different machines. Contact lengths are not corrected for the drum's diameter."
    first_results, second_results = _collect_results(reference), _collect_results(other)
    parameters = {
        key[0]: (first_results[key][0], second_results[key][0])
        for key in first_results
        if key in second_results
    }
    for protocol, (first, second) in parameters.items():
        if names := [name for name in first | second if first.get(name) != second.get(name)]:
            yield f"{both} ran {protocol} with different values of {', '.join(names)}."
    for name in (*AXES, "temperature"):
        means = np.array([[state.means.get(name, np.nan) for state in pair] for pair in pairs]).reshape(-1, 2)
        limit = _MAX_MEASURED_DIFFERENCE * means[:, 0] if name in AXES else _MAX_TEMPERATURE_DIFFERENCE_K
        if count := np.count_nonzero(abs(means[:, 0] - means[:, 1]) > limit):
            size = f"{_MAX_MEASURED_DIFFERENCE:.0%}" if name in AXES else f"{limit:g} K"
            yield f"The measured {name} of {both} differs by more than {size} in {count} matching states."
    for index, (specimen, results) in enumerate([(reference, first_results), (other, second_results)]):
        state_count = len(specimen.states) - len({id(pair[index]) for pair in pairs})
        result_count = len(results) - len(first_results.keys() & second_results.keys())
        if state_count or result_count:
            yield (
                f"Without a match in {(other, reference)[index].letter}, {state_count} states and "
                f"{result_count} results of {specimen.letter} are left out."
            )


def _get_conditions(state: StateGeometry) -> Conditions:
    return state.recordings[0].conditions


def _is_same_state(first: StateGeometry, second: StateGeometry) -> bool:
    values, other_values = (_get_conditions(state).to_mapping() for state in (first, second))
    return (
        first.recordings[0].label == second.recordings[0].label
        and all(axis in values and axis in other_values for axis in AXES)
        and all(  # A further axis that one rig lacks counts as 0 there.
            math.isclose(
                values.get(name, 0), other_values.get(name, 0), rel_tol=_STATE_TOLERANCE, abs_tol=1e-9
            )
            for name in values | other_values
        )
    )


def _fit_stiffness(states: Sequence[StateGeometry]) -> Estimate | None:
    """Return the slope of load over travel in N/mm, if there are three loads and the travel changes."""
    travels_mm = [1000 * state.means["travel"] for state in states]
    if len({_get_conditions(state).load_n for state in states}) < 3 or len(set(travels_mm)) < 3:
        return None
    (slope, _), covariance = np.polyfit(travels_mm, [state.means["load"] for state in states], 1, cov=True)
    return Estimate(float(slope), math.sqrt(covariance[0, 0]), len(states) - 2)


def _collect_results(specimen: Specimen) -> dict[tuple[str, str, str], tuple[dict[str, str], Estimate]]:
    """Return each result's parameters and estimate, over the valid runs with its latest parameters."""
    repeats: dict[tuple[str, str, str], tuple[dict[str, str], list[Result]]] = {}
    for run in specimen.runs:
        counts = Counter[str]()
        for result in run.results if run.verdict != "test invalid" else ():
            counts[result.name] += 1
            number = f" ({counts[result.name]})" * (counts[result.name] > 1)
            key = run.protocol, result.name + number, result.unit
            if key not in repeats or repeats[key][0] != run.parameters:
                repeats[key] = run.parameters, []
            if not (run.resumes and result in repeats[key][1]):  # A resumed run may repeat a result.
                repeats[key][1].append(result)
    return {key: (parameters, _pool_results(results)) for key, (parameters, results) in repeats.items()}


def _pool_results(results: Sequence[Result]) -> Estimate:
    """Take the larger of the stated uncertainty and the scatter between repeated runs."""
    values, count = [result.value for result in results], len(results)
    stated = math.hypot(*(math.nan if item.uncertainty is None else item.uncertainty for item in results))
    if count > 1 and not (scatter := stdev(values) / count**0.5) < stated / count:
        return Estimate(fmean(values), scatter, count - 1)
    return Estimate(fmean(values), stated / count, math.inf)
