"""Estimates sent by UDP, CAN, an analog output and an iterator, as their receivers see them."""

import json
import math
import shutil
import socket
import threading
import time
from contextlib import closing
from itertools import islice

import can
import cantools
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import RefusedError
from estimation import interface
from estimation.interface import TASKS, ForceEstimate
from learning.model_file import load_model
from rig.endpoints import CanAddress, UdpAddress
from rig.jobs import running
from rig.jobs.streaming import stream_estimates
from rig.simulator import Simulation
from rig.telemetry.live_model import EstimateRecord
from rig.telemetry.outputs import analog
from rig.telemetry.outputs.can_bus import DBC_PATH, CanOutput
from rig.telemetry.outputs.iterator import EstimateIterator
from rig.telemetry.outputs.messages import OutputSubscriber, make_message
from rig.telemetry.outputs.udp import UdpOutput
from tests.rig.rigs import make_small_settings
from tests.support import ROOT, run_tirerig

DATABASE = cantools.database.load_file(DBC_PATH)
VALID = ForceEstimate(100, 300.0, 298.0, 302.0, "ok", 300.1, 300.2, "")
SHORT_SWEEP = {"loads": "250; 330 kgf", "dwell": "2 s"}


@pytest.fixture
def receiver():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
        udp_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        udp_socket.bind(("127.0.0.1", 0))
        udp_socket.settimeout(120)
        yield udp_socket


def get_address(receiver):
    return f"udp://127.0.0.1:{receiver.getsockname()[1]}"


def start_receiving(receiver):
    """Return a list that a thread fills up to the last datagram, and that thread."""
    messages = []

    def receive_all():
        while not (messages and messages[-1]["ended"]):
            messages.append(json.loads(receiver.recv(65535), parse_constant=pytest.fail))

    thread = threading.Thread(target=receive_all, daemon=True)
    thread.start()
    return messages, thread


def decode_frames(bus):
    frames = iter(lambda: bus.recv(0), None)
    return [DATABASE.decode_message(frame.arbitration_id, frame.data) for frame in frames]


def make_record(estimate, *, is_late=False):
    return EstimateRecord("force.model", "force", "take", estimate, 0.01, True, is_late)


def test_every_output_of_a_run_gives_each_stored_estimate_in_order(force_model, receiver, tmp_path):
    messages, thread = start_receiving(receiver)
    simulation, iterator = Simulation(make_small_settings()), EstimateIterator()
    publish = [get_address(receiver), "can://virtual/run", "daq://ao0?full_scale=500 kgf", iterator]
    with can.Bus("run", "virtual") as bus:
        run = running.run(
            "load_sweep",
            tmp_path,
            simulate=simulation,
            values=SHORT_SWEEP,
            models=[force_model],
            publish=publish,
        )
        frames = decode_frames(bus)
    thread.join()
    stored = pd.read_csv(run.directory / run.models[0].estimates)
    is_ok = (stored.status == "ok").tolist()
    assert 20 < sum(is_ok) < len(stored)
    forces_kgf = [force if ok else None for force, ok in zip(stored.force_kgf, is_ok, strict=True)]

    assert [message["sequence"] for message in messages] == list(range(len(stored) + 1))
    assert [message["force_kgf"] for message in messages] == [*forces_kgf, None]
    assert [
        (message["recording"], message["sample"], message["status"]) for message in messages[:-1]
    ] == list(stored[["recording", "sample", "status"]].itertuples(index=False, name=None))
    assert {(message["task"], message["simulated"]) for message in messages[:-1]} == {("force", True)}
    assert list(iterator) == messages[:-1]

    assert [frame["counter"] for frame in frames] == [index % 256 for index in range(len(stored) + 1)]
    assert [(frame["valid"], frame["ended"]) for frame in frames] == [*((ok, 0) for ok in is_ok), (0, 1)]
    assert [frame["force_kgf"] for frame in frames[:-1]] == [
        "NotAvailable" if force is None else pytest.approx(force, abs=0.006) for force in forces_kgf
    ]

    expected_v = [0 if force is None else 1 + 4 * force / 500 for force in forces_kgf]
    assert [volts for _, _, volts in simulation.plant.analog_outputs] == pytest.approx([0, *expected_v, 0])


def test_the_monitor_command_publishes_although_another_receiver_is_absent(force_model, receiver):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unused:
        unused.bind(("127.0.0.1", 0))
        absent = get_address(unused)
    messages, thread = start_receiving(receiver)
    options = ["--publish", absent, "--publish", get_address(receiver), "--duration", "25s"]
    result = run_tirerig("monitor", "--simulate", "--model", force_model, *options)
    assert result.returncode == 0, result.stderr
    thread.join()
    assert [message["sequence"] for message in messages] == list(range(len(messages)))
    assert sum(message["force_kgf"] is not None for message in messages) > 20


def test_a_receiver_that_starts_late_gets_the_next_estimate():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unused:
        unused.bind(("127.0.0.1", 0))
        address = unused.getsockname()
    with closing(UdpOutput(UdpAddress(*address))) as output, socket.socket(type=socket.SOCK_DGRAM) as late:
        output.send_message({"sequence": 0})
        late.bind(address)
        late.settimeout(5)
        output.send_message({"sequence": 1})
        assert json.loads(late.recv(100)) == {"sequence": 1}


@given(st.floats(1, 5000), st.booleans())
def test_a_withheld_or_late_force_is_no_number_in_a_message(force_kgf, is_late):
    estimate = (
        ForceEstimate(100, force_kgf, force_kgf, force_kgf, "ok", force_kgf, math.nan, "")
        if is_late
        else ForceEstimate.without_force(100, "load cell mismatch", withheld_kgf=force_kgf)
    )
    message = make_message(make_record(estimate, is_late=is_late))
    assert message["status"] == ("stale" if is_late else "load cell mismatch")
    assert {value for name, value in message.items() if name.endswith("_kgf")} == {None}


@pytest.mark.parametrize("task", [task for task in TASKS if task != "force"])
def test_the_other_tasks_are_decoded_from_can(task, tmp_path):
    shutil.unpack_archive(ROOT / "tests/released/format-1.zip", tmp_path)
    card, rows = load_model(tmp_path / f"{task}.model").card, pd.read_csv(tmp_path / f"{task}.csv")
    estimate_type = interface.task(task).ESTIMATE
    estimates = [estimate_type(*row[1 : 1 + len(estimate_type._fields)]) for row in rows.to_numpy()]
    with can.Bus(task, "virtual") as bus:
        with closing(
            OutputSubscriber("CAN", CanOutput(CanAddress("virtual", task, None), [card], None))
        ) as output:
            output.write_estimates(
                [EstimateRecord(task, task, "take", item, 0.0, True) for item in estimates]
            )
        *frames, last = decode_frames(bus)
    assert last["ended"] and any(frame["valid"] for frame in frames)
    for frame, estimate in zip(frames, estimates, strict=True):
        if task == "fatigue":
            assert frame["total_damage"] == pytest.approx(estimate.total, rel=1e-6, abs=0, nan_ok=True)
        elif estimate.label == "unknown":
            assert (frame["valid"], frame["class_index"]) == (0, "NotAvailable")
        else:
            assert card.preprocessing["classes"][frame["class_index"]] == estimate.label
            assert frame["confidence"] == pytest.approx(estimate.confidence, abs=1e-4)


def test_a_blocked_can_bus_drops_frames_and_does_not_block_the_model(force_model, mocker):
    is_released, sent = threading.Event(), []
    bus = mocker.patch.object(CanAddress, "open_bus").return_value
    bus.send.side_effect = lambda frame, timeout: is_released.wait(60) and sent.append(frame)
    output = OutputSubscriber(
        "CAN", CanOutput(CanAddress("virtual", "x", None), [load_model(force_model).card], 4)
    )
    output.write_estimates([make_record(VALID)] * 100)
    assert not sent
    is_released.set()
    output.close()
    last = DATABASE.decode_message(sent[-1].arbitration_id, sent[-1].data)
    assert len(sent) <= 6 and (last["counter"], last["ended"]) == (100, 1)


def test_the_analog_output_becomes_invalid_beyond_its_scale_and_without_a_new_estimate(mocker):
    mocker.patch.object(analog, "MAX_AGE_S", 0.2)
    daq, written = mocker.Mock(), []
    daq.open_output.return_value.write_voltage = written.append
    with closing(analog.AnalogForceOutput(daq, "ao0", 200 * 9.80665, is_threaded=False)) as output:
        output.send_message(make_message(make_record(VALID)))
    assert written == [0]
    with closing(analog.AnalogForceOutput(daq, "ao0", 400 * 9.80665, is_threaded=True)) as output:
        output.send_message(make_message(make_record(VALID)))
        deadline_s = time.monotonic() + 30
        while written[-2:] != [pytest.approx(4), 0] and time.monotonic() < deadline_s:
            time.sleep(0.01)
        assert written[1:3] == [pytest.approx(4), 0]


def test_leaving_the_loop_over_estimates_ends_the_monitor(force_model):
    threads_before = set(threading.enumerate())
    with closing(stream_estimates([force_model], simulate=Simulation(make_small_settings()))) as estimates:
        valid = list(islice((message for message in estimates if message["status"] == "ok"), 10))
    assert [message["force_kgf"] for message in valid] == pytest.approx(
        [message["measured_kgf"] for message in valid], abs=10
    )
    assert set(threading.enumerate()) <= threads_before


def test_the_loop_over_estimates_raises_the_refusal_of_the_monitor(tmp_path):
    with pytest.raises(RefusedError, match=r"missing\.model"):
        list(stream_estimates([tmp_path / "missing.model"], simulate=True))


@pytest.mark.parametrize(
    ("address", "has_model", "cause"),
    [
        ("udp://127.0.0.1:5005", False, "needs --model"),
        ("127.0.0.1:5005", True, "is not an address"),
        ("daq://ao99", True, "no such terminal"),
        ("daq://ao0?full_scale=500", True, "full_scale"),
        ("daq://ao0?full_scale=0 N", True, "must be above zero"),
    ],
)
def test_a_destination_that_cannot_be_served_is_refused_before_anything_is_written(
    address, has_model, cause, force_model, tmp_path
):
    simulation, models = Simulation(make_small_settings()), [force_model] * has_model
    with pytest.raises(RefusedError, match=cause):
        running.run("load_sweep", tmp_path / "out", simulate=simulation, models=models, publish=[address])
    assert not (tmp_path / "out").exists()
