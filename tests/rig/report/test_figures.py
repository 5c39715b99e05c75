"""Every figure of the report, against the journal and the TDMS files as other libraries read them."""

import json
import re
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock
from urllib.parse import unquote

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from nptdms import TdmsFile

from rig import units as u
from rig.control.messages import Command
from rig.testing import SimulatedRig
from tests.rig.report.pages import get_text, parse_clock, read_descriptions, read_rows, render_page
from tests.rig.rigs import make_small_settings

MAX_RUN_COUNT = 3
COLUMNS = {  # the TDMS channel, and the scale and offset of the display unit
    "Load [kgf]": ("load_n", 9.80665, 0),
    "Pressure [kPa]": ("pressure_pa", 1000, 0),
    "Speed [km/h]": ("speed_m_s", 1 / 3.6, 0),
    "Temperature [°C]": ("temperature_k", 1, 273.15),
    "Travel [mm]": ("travel_m", 0.001, 0),
}


def sweep_loads(rig, take_count=1):
    for index in range(take_count):
        rig.reach(load=(200 + 12.5 * index) * u.kgf, pressure=200 * u.kPa, speed=30 * u.kph)
        rig.record(4 * u.s)
        rig.result(f"result {index}", 1234.5678 * 100**index * u.N)


# The first take begins at about 12 s, and each further one about 7 s later.
disturbances = st.dictionaries(
    st.integers(10, 34),
    st.sampled_from(["skip", "redo", "stop", "pause", "note", "burst", "overrun", "dropout", "hum"]),
    max_size=4,
)


def run_with(rig, take_count, disturbance, **options):
    commands, faults = {}, []
    for time_s, kind in disturbance.items():
        if kind in ("burst", "overrun", "dropout", "hum"):
            faults.append(f"{kind}@{time_s}s" + "+14s" * (kind in ("dropout", "hum")))
        else:
            commands |= {time_s: Command(kind, "<b>text</b>"), time_s + 3.5: Command("continue")}
    values = {"take_count": take_count}
    return rig.run(
        sweep_loads,
        rig=make_small_settings(),
        values=values,
        commands=commands,
        faults=faults,
        expect=None,
        **options,
    )


@settings(max_examples=6)
@given(st.integers(1, 4), st.lists(disturbances, min_size=1, max_size=MAX_RUN_COUNT))
@example(3, [{14: "skip", 22: "stop"}, {14: "redo"}])
@example(3, [{12: "dropout"}, {14: "overrun", 21: "burst"}, {}])
def test_every_figure_agrees_with_the_campaign(take_count, disturbances):
    with tempfile.TemporaryDirectory() as directory:
        rig = SimulatedRig(Path(directory, "campaign"))
        trial = run_with(rig, take_count, disturbances[0])
        for disturbance in disturbances[1:]:
            if trial.run.outcome != "done":
                trial = run_with(rig, take_count, disturbance, resume=True)
        with mock.patch.multiple("rig.report.page", plot_timeline=lambda *_: {}, plot_geometry=lambda _: {}):
            page = render_page(trial.campaign)
        entries = list(map(json.loads, trial.campaign.journal.path.read_text(encoding="utf-8").splitlines()))
        attempts = []
        overview = read_rows(page, "runs")
        assert len(overview) == sum(entry["kind"] == "run" for entry in entries)
        for row in overview:
            own = {
                kind: [entry for entry in entries if entry["kind"] == kind and entry["run"] == row["Run"]]
                for kind in ("take", "event", "gap", "result", "run_end")
            }
            attempts += own["take"]
            section = page.get_element_by_id(row["Run"])
            check_counts(row, section, attempts, take_count)
            check_journal_figures(row, section, own)
            check_takes(section, own["take"], trial.campaign.directory)


def check_counts(row, section, attempts, take_count):
    done = {take["number"] for take in attempts if take["result"] == "done"}
    assert row["Takes done"].startswith(f"{len(done)} of {take_count}")
    for element in section.find_class("take-counts"):
        counts = list(map(int, re.findall(r"\d+", get_text(element))))
        results = Counter(take["result"] for take in attempts)
        assert (counts[0], counts[1], counts[4]) == (len(done), results["skipped"], results["rejected"])
        assert sum(counts[:4]) == take_count


def check_journal_figures(row, section, entries):
    (end,) = entries["run_end"]
    assert row["Outcome"] == end["outcome"]
    assert parse_clock(read_descriptions(section)["Duration"]) == pytest.approx(end["duration_s"], abs=0.051)
    for event_row, event in zip(read_rows(section, "events"), entries["event"], strict=True):
        assert parse_clock(event_row["Time"]) == pytest.approx(event["time_s"], abs=0.051)
        assert (event_row["Kind"], event_row["Event"]) == (event["level"], event["text"])
    for element, gap in zip(section.find_class("gap"), entries["gap"], strict=True):
        sample_count, seconds = re.search(r"(\d+) samples \(([\d.]+) s\)", get_text(element)).groups()
        assert (int(sample_count), float(seconds)) == (
            gap["samples"],
            pytest.approx(gap["seconds"], rel=0.01),
        )
    for element, result in zip(section.find_class("result"), entries["result"], strict=True):
        assert float(get_text(element).split()[-2]) == pytest.approx(result["value"], rel=1e-5)


def check_takes(section, takes, directory):
    rows = read_rows(section, "takes")
    assert [(int(row["Take"]), row["Result"]) for row in rows] == [
        (take["number"], take["result"]) for take in takes
    ]
    recorded = [(row, take) for row, take in zip(rows, takes, strict=True) if take["recording"]]
    links = section.xpath(".//table[@class='takes']//a/@href")
    for (row, take), link, conditions in zip(recorded, links, read_rows(section, "conditions"), strict=True):
        assert Path(unquote(link)).stem == row["Recording"] == take["recording"]
        assert row["Contacts"] == "not labeled" and take["reason"] in row["Remarks"]
        file = TdmsFile.read(directory / unquote(link))
        (radial,) = (group["radial"] for group in file.groups() if "radial" in group)
        assert float(row["Length [s]"]) == pytest.approx(
            len(radial) * radial.properties["wf_increment"], abs=0.051
        )
        for header, (channel, scale, offset) in COLUMNS.items():
            *setpoint, mean = map(float, conditions[header].split(" / "))
            assert mean == pytest.approx((np.mean(file["readings"][channel][:]) - offset) / scale, abs=0.051)
            expected = [take["conditions"][channel] / scale] if channel in take["conditions"] else []
            assert setpoint == pytest.approx(expected, abs=0.051)
