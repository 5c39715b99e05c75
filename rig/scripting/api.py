"""The calls of a protocol script. Each sends a step to the control loop, which checks and executes it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from random import Random
from types import SimpleNamespace
from typing import Any, TypeVar, cast, get_args

from acquisition import units
from acquisition.campaign import PathInput
from acquisition.errors import RefusedError
from acquisition.signals import Signal
from acquisition.units import Quantity
from rig.safety.safe_order import get_rest_setpoints
from rig.scripting import steps
from rig.scripting.drive.interface import get_axis
from rig.scripting.drive.loading import ModelOptions, convert_timing, load_model
from rig.scripting.matrix import MatrixRow, read_matrix
from rig.scripting.steps import Measurements, Verdict
from rig.scripting.trace import read_trace
from rig.settings import Settings
from rig.settings.validation_errors import suggest_nearest

Function = TypeVar("Function", bound=Callable[..., object])
PROTOCOL_ATTRIBUTE = "is_protocol"


def protocol(function: Function) -> Function:
    """Mark a function as a protocol. Its first parameter is the `Rig`; the others become `--set` options."""
    setattr(function, PROTOCOL_ATTRIBUTE, True)
    return function


class Reading(SimpleNamespace):
    """A quantity for each signal of the rig, by name."""

    time: Quantity  # since the start of the run or, for a model, of the drive
    load: Quantity
    pressure: Quantity
    speed: Quantity
    temperature: Quantity | None  # None if the rig does not measure it
    travel: Quantity | None
    typed: tuple[str, ...]  # the signals whose value the operator entered
    estimates: SimpleNamespace  # only in a drive: the latest of each task, or None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The rig has no signal {name!r}. {suggest_nearest(name, vars(self))}")


class Rig:
    """The machine's interface for a script. Every value needs a unit, and every call blocks until done."""

    def __init__(
        self,
        send_step: Callable[[object], Any],
        read_file: Callable[[PathInput], bytes],
        settings: Settings,
        seed: int,
        is_dry_run: bool,
    ) -> None:
        self._send_step, self._read_file = send_step, read_file
        self._signals = {name: spec.signal for name, spec in settings.signals.items()}
        self._axes = {name: spec.signal for name, spec in settings.axes.items()}
        self._settings, self.is_dry_run = settings, is_dry_run
        self._rest_setpoints = get_rest_setpoints(settings)
        self.random = Random(seed)
        """Shuffle with this, so that the dry run, the run and a resumed run get the same order."""

    @property
    def tire_diameter(self) -> Quantity:
        return units.get_registry().Quantity(self._settings.tire.diameter_m, "m")

    @property
    def drum_diameter(self) -> Quantity | None:
        """None if the rig file has no `machine.drum_diameter`."""
        diameter_m = self._settings.machine.drum_diameter_m
        return units.get_registry().Quantity(diameter_m, "m") if diameter_m else None

    @property
    def measured_signals(self) -> list[str]:
        """The names of the axes and signals that an instrument measures, unlike those entered by hand."""
        return [name for name, spec in self._settings.signals.items() if spec.channel or not spec.is_manual]

    def reach(self, **setpoints: Quantity | None) -> None:
        """Ramp `load`, `pressure`, `speed` or any other axis in a safe order, and wait until all settle.

        An axis that is left out keeps its setpoint.
        """
        targets = {axis.name: axis.parse_value(value) for axis, value in self._resolve_axes(setpoints)}
        self._send_step(steps.Reach(targets))

    def rest(self) -> None:
        """Take the load off, stop the drum and return any further axis to rest. The pressure is kept."""
        self._send_step(steps.Reach(dict(self._rest_setpoints)))

    def hold(
        self, duration: Quantity, *, within: Mapping[str, tuple[Quantity, Quantity]] | None = None
    ) -> None:
        """Keep the state without making a take. A signal outside its pair in `within` is out of tolerance."""
        ranges = {}
        for name, (low, high) in (within or {}).items():
            if not (signal := self._signals.get(name)):
                raise RefusedError(f"The rig has no signal {name!r}. {suggest_nearest(name, self._signals)}")
            ranges[name] = signal.parse_value(low), signal.parse_value(high)
        self._send_step(steps.Hold(_convert_duration(duration, "The hold", allow_zero=True), ranges))

    def record(
        self,
        duration: Quantity,
        *,
        label: str | None = None,
        tags: Mapping[str, str] | None = None,
        check: bool = False,
        obstacles: Sequence[tuple[Quantity, str]] = (),
    ) -> None:
        """Make a take, check its quality, and repeat it if it is rejected.

        `label` defaults to the mounted surface, and "" leaves the take unlabeled. A `check` take is never
        trained on. Each of `obstacles` is a time from the start of the take and an obstacle type.
        """
        duration_s = _convert_duration(duration, "The take")
        strikes = sorted(
            (_convert_duration(time, "The obstacle's time", allow_zero=True), str(kind))
            for time, kind in obstacles
        )
        if strikes and strikes[-1][0] >= duration_s:
            raise RefusedError(f"An obstacle at {strikes[-1][0]:g} s is past the take's {duration_s:g} s.")
        self._send_step(_make_take(duration_s, label, tags, check, tuple(strikes)))

    def follow(
        self,
        trace: PathInput | Mapping[str, Any],
        *,
        record: bool = True,
        label: str | None = None,
        tags: Mapping[str, str] | None = None,
        check: bool = False,
    ) -> None:
        """Reach a table's first row, then follow its setpoints as one take, interpolating linearly.

        The table has `time` and any axes: a file with units in its header, or a mapping of quantities.
        No axis moves faster than its ramp in rig.toml.
        """
        times_s, columns, unused_headers = read_trace(trace, self._axes, self._read_file)
        take = _make_take(float(times_s[-1]), label, tags, check, ()) if record else None
        self._send_step(steps.Follow(times_s, columns, take, unused_headers))

    def drive(
        self,
        model: Callable[[Reading], Mapping[str, Quantity | None]] | PathInput,
        duration: Quantity,
        *,
        rate: Quantity | None = None,
        timeout: Quantity | None = None,
        variables: Mapping[str, str] | None = None,
        parameters: Mapping[str, object] | None = None,
        dbc: PathInput | None = None,
        label: str | None = None,
        tags: Mapping[str, str] | None = None,
        check: bool = False,
    ) -> None:
        """Let a model set any axes in each cycle, as one take. Every setpoint passes the limits and ramps.

        Args:
            model: a function of the reading that returns quantities by axis name, an FMU's path, or the
                address (`udp://:PORT`, `can://INTERFACE/CHANNEL`) at which an outside simulator is received.
            rate: from 1 to 100 Hz; by default the control loop's 20 Hz.
            timeout: for which the model may be silent before the run stops; by default 1 s or two periods.
            variables: the rig's name for each variable of an FMU or a DBC file that has another name.
            parameters: an FMU's start values, by name.
            dbc: the file that describes the CAN frames, in place of the shipped one.
        """
        take = _make_take(_convert_duration(duration, "The drive"), label, tags, check, ())
        rate_hz, timeout_s = convert_timing(rate, timeout, self._settings)
        options = ModelOptions(variables or {}, parameters or {}, dbc)
        loaded = load_model(model, options, 1 / rate_hz, self._settings, self._read_file, self._call_model)
        reply = self._send_step(steps.Drive(loaded.name, take, rate_hz, timeout_s, loaded.is_external))
        try:
            while isinstance(reply, steps.ModelReset):
                with loaded.start() as compute_output:
                    reply = self._send_step(steps.ModelOutput({}))
                    while isinstance(reply, steps.ModelInput):
                        reply = self._send_step(compute_output(reply))
        except Exception as error:
            self._send_step(error)  # This ends the run, even if the script would catch the exception.

    def read(self) -> Reading:
        """Return the measured values, averaged over whole revolutions. A dry run returns the setpoints."""
        return self._make_reading(self._send_step(steps.Read()))

    def wait_until(
        self, condition: Callable[[Reading], object], timeout: Quantity, *, required: bool = True
    ) -> bool:
        """Keep the state until `condition(reading)` is true. If `required`, a timeout aborts the run."""
        reply = self._send_step(steps.Wait(_convert_duration(timeout, "The timeout"), required))
        while isinstance(reply, Measurements):
            with self._allow_only_reading(reply, "The condition of wait_until"):
                is_met = bool(condition(self._make_reading(reply)))
            reply = self._send_step(is_met)
        return bool(reply)

    def ask(self, text: str, choices: Sequence[str] = (), *, unattended: str | None = None) -> str:
        """Return the operator's answer. Without an operator, return `unattended` or else abort the run."""
        return str(self._send_step(steps.Ask(str(text), tuple(map(str, choices)), unattended)))

    def note(self, text: str) -> None:
        """Add a remark to the record."""
        self._send_step(steps.Note(str(text)))

    def section(self, title: str) -> None:
        """Name the steps that follow, in the record and in any refusal of them."""
        self._send_step(steps.Section(str(title)))

    def states(self, table: PathInput) -> list[MatrixRow]:
        """Return the rows of a CSV or Excel table of loads, pressures, speeds and any further axes."""
        return read_matrix(table, self._read_file(table), self._axes)

    def result(self, name: str, value: Quantity, *, uncertainty: Quantity | None = None) -> None:
        """Add a computed quantity to the record, with its standard uncertainty if that is known."""
        if not units.is_quantity(value):
            raise RefusedError(f"The result {name!r} is {value!r}, which has no unit.")
        deviation = None
        if uncertainty is not None:
            unit, parameter = cast(Any, value.units), f"The uncertainty of {name!r}"
            deviation = abs(units.convert_quantity(uncertainty, unit, parameter, difference=True))
        self._send_step(steps.Result(str(name), float(value.magnitude), f"{value.units:~C}", deviation))

    def tolerance(self, **deviations: Any) -> None:
        """Set an axis's allowed deviation, or a pair (below, above). The setpoint is the band's middle."""
        bands = {}
        for axis, deviation in self._resolve_axes(deviations):
            is_pair = isinstance(deviation, tuple | list) and len(deviation) == 2
            below, above = (
                axis.parse_value(side, f"The {axis.name} tolerance", is_difference=True)
                for side in (deviation if is_pair else (deviation, deviation))
            )
            if min(below, above) < 0 or not below + above:
                raise RefusedError(
                    f"The {axis.name} tolerance needs a width, and neither side may be negative."
                )
            bands[axis.name] = (below, above)
        self._send_step(steps.Tolerance(bands))

    def cap(self) -> None:
        """Shut the air supply, so that the pressure rises with heat, until `reach` next names a pressure."""
        self._send_step(steps.Cap())

    def mount(self, surface: str) -> None:
        """Come to rest and have the drum's surface changed. It labels the takes that follow."""
        self._send_step(steps.Mount(str(surface)))

    def obstacle(self, kind: str) -> None:
        """Mark one strike of an obstacle now. For a strike within a take, see `record`."""
        self._send_step(steps.Obstacle(str(kind)))

    def snapshots(self, length: Quantity, every: Quantity) -> None:
        """From here on, outside takes, store all slow readings but only `length` of signal per interval.

        The minute before a trip is stored too. A sensor fault raises an alarm, and the run continues.
        """
        length_s = _convert_duration(length, "The snapshot")
        interval_s = _convert_duration(every, "The snapshots' interval")
        if not 1 <= length_s < interval_s:
            raise RefusedError(
                f"length is {length_s:g} s, but must be from 1 s to below every ({interval_s:g} s)."
            )
        self._send_step(steps.Snapshots(length_s, interval_s))

    def begin_test(self, name: str) -> None:
        """Begin a test that ends in a verdict. An interruption or a hold out of tolerance invalidates it."""
        self._send_step(steps.BeginTest(str(name)))

    def verdict(self, verdict: str, reason: str = "") -> None:
        """Give the test's verdict. "passed" needs that answer from the operator since the tire last ran."""
        if verdict not in get_args(Verdict):
            raise RefusedError(f"{verdict!r} is not a verdict. Choose from {', '.join(get_args(Verdict))}.")
        self._send_step(steps.SubmitVerdict(cast(Verdict, verdict), str(reason)))

    def _resolve_axes(self, arguments: Mapping[str, Any]) -> list[tuple[Signal, Any]]:
        """Return the arguments that are not None, each with its axis, in the rig's order of axes."""
        for name in arguments:
            get_axis(name, self._settings)
        if all(value is None for value in arguments.values()):
            raise RefusedError(f"Name at least one of {', '.join(self._axes)}.")
        return [
            (axis, arguments[name]) for name, axis in self._axes.items() if arguments.get(name) is not None
        ]

    def _make_reading(self, measurements: Measurements) -> Reading:
        quantities = {
            name: self._signals[name].to_quantity(value)
            for name, value in measurements.values.items()
            if name in self._signals
        }
        return Reading(
            time=units.get_registry().Quantity(measurements.time_s, "s"),
            **{"temperature": None, "travel": None, **quantities},
            typed=tuple(measurements.typed),
        )

    def _call_model(self, model: Callable[[Reading], object], model_input: steps.ModelInput) -> object:
        from estimation.interface import TASKS  # Other scripts start sooner without it.

        measurements = Measurements(*model_input[:3])
        reading, estimates = self._make_reading(measurements), dict[str, Any](model_input.estimates)
        if "force" in estimates:
            estimates["force"] = self._signals["load"].to_quantity(estimates["force"])
        reading.estimates = SimpleNamespace(**{task: estimates.get(task) for task in TASKS})
        with self._allow_only_reading(measurements, "A model"):
            return model(reading)

    @contextmanager
    def _allow_only_reading(self, measurements: Measurements, caller: str) -> Iterator[None]:
        def reply_to_read(step: object) -> Measurements:
            if not isinstance(step, steps.Read):
                raise RefusedError(f"{caller} may only read. It cannot ask for other steps.")
            return measurements

        send_step, self._send_step = self._send_step, reply_to_read
        try:
            yield
        finally:
            self._send_step = send_step

    def __deepcopy__(self, memo: object) -> Rig:
        """A model that keeps the rig as an attribute still has this one after its reset."""
        return self


def _convert_duration(duration: Quantity, name: str, *, allow_zero: bool = False) -> float:
    seconds = units.to_si(duration, "duration", name)
    if seconds < 0 or not (seconds or allow_zero):
        raise RefusedError(f"{name} is {seconds:g} s, but must be longer than zero.")
    return seconds


def _make_take(
    duration_s: float,
    label: str | None,
    tags: Mapping[str, str] | None,
    check: bool,
    obstacles: tuple[tuple[float, str], ...],
) -> steps.Record:
    tag_texts = {str(name): str(value) for name, value in (tags or {}).items()}
    return steps.Record(duration_s, None if label is None else str(label), tag_texts, bool(check), obstacles)
