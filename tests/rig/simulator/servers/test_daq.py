"""The NI driver through unpatched nidaqmx, against the simulator's gRPC server on a virtual clock."""

import contextlib
import math
import pickle
import socket
import subprocess
import sys
import threading

import grpc
import nidaqmx
import numpy as np
import pytest

from acquisition.daq import ni_channels, ni_session
from acquisition.daq.interface import DaqLostError, DaqOverrunError, acquire_samples
from acquisition.daq.ni_daq import NiDaq
from acquisition.errors import RefusedError
from rig import machine
from rig.machine.doctor.daq import check_daq
from rig.simulator import Simulation
from rig.simulator.daq import SimulatedDaq
from rig.simulator.servers import daq as daq_server
from tests.rig.daq_fixtures import CHASSIS_CHANNELS, make_chassis_settings

LOAD_N, PRESSURE_PA, SPEED_M_S = 3000.0, 200e3, 15.0


@pytest.fixture
def serve_chassis(start_rolling):
    """Return a function that serves a rolling simulation, and returns it with the server's address."""
    with contextlib.ExitStack() as stack:

        def serve_daq(names=CHASSIS_CHANNELS, changes=None, host="127.0.0.1", **daq_keys):
            simulation = Simulation(make_chassis_settings(names, changes, **daq_keys))
            start_rolling(simulation, LOAD_N, PRESSURE_PA, SPEED_M_S)
            server = daq_server.serve(simulation.plant, simulation.clock, simulation.settings.daq, host)
            return simulation, f"{host}:{stack.enter_context(server)}"

        yield serve_daq


def make_daq(server, *args, **daq_keys):
    daq = make_chassis_settings(*args, server=server, **daq_keys).daq
    return NiDaq(daq.device, daq.inputs, daq.rate_hz, daq.server)


def scale_channels(track, counts):
    return {
        channel.name: channel.apply_scale(row) for channel, row in zip(track.channels, counts, strict=True)
    }


def test_every_type_of_channel_measures_the_true_state_and_records_its_settings(serve_chassis):
    simulation, server = serve_chassis()
    track, counts = acquire_samples(daq := make_daq(server), 1.0)
    values, truth = scale_channels(track, counts), simulation.plant.state
    assert (track.rate_hz, counts.dtype, counts.shape) == (10_240, np.int32, (6, 10_240))
    assert values["load_cell"].mean() * 9.80665 == pytest.approx(truth.load_n, rel=0.005)
    assert values["regulator"].mean() * 1000 == pytest.approx(truth.pressure_pa, rel=0.005)
    assert values["tread"][-1] + 273.15 == pytest.approx(truth.temperature_k, abs=0.01)
    assert values["drum"].mean() == pytest.approx(60 * truth.speed_m_s / (2 * math.pi), rel=0.001)
    assert values["radial"].mean() == pytest.approx(values["amplified"].mean(), abs=0.5)  # IEPE has settled.
    setups = [channel.setup for channel in track.channels]
    assert [(s.terminal_configuration, s.coupling, s.excitation, s.input_range) for s in setups] == [
        ("pseudodifferential", "ac", 0.002, 5),
        ("", "", 5, 0.025),
        ("", "", 0, 350),
        ("", "", 0, 0),
        ("nrse", "", 0, 10),
        ("pseudodifferential", "dc", 0, 5),
    ]
    assert [setup.filter_delay_s * 10_240 for setup in setups] == pytest.approx([40, 40, 0, 0, 0, 40])
    assert all(product in daq.identity for product in ("cDAQ-9178", "NI 9234", "NI 9237", "NI 9213"))


@pytest.mark.parametrize(
    "names", [["radial"], ["amplified"], ["radial", "amplified"], ["load_cell", "amplified", "tread"]]
)
def test_counts_are_exactly_the_converters_and_aligned_whatever_the_block_size(serve_chassis, names, mocker):
    changes = {"radial": {"type": "voltage", "range": "5 V", "terminal": "pseudodifferential"}}
    _, server = serve_chassis(names, changes)
    generate_counts = mocker.spy(SimulatedDaq, "read")  # These counts precede the filter delays.
    daq = make_daq(server, names, changes)
    daq.start()
    counts = np.concatenate([daq.read(size) for size in (1, 20, 39, 41, 1000)], axis=1)
    daq.stop()
    expected = np.concatenate(generate_counts.spy_return_list, axis=1)[:, : counts.shape[1]]
    np.testing.assert_array_equal(counts, expected)
    assert counts.dtype == (np.int16 if names == ["amplified"] else np.int32)
    assert names == ["amplified"] or len(np.unique(counts[0] % 256)) > 128  # All 24 bits are in use.


def test_a_stated_delay_replaces_the_modules_own(serve_chassis):
    names = ["radial", "amplified"]
    _, server = serve_chassis(names)
    lags = []
    for changes in ({}, {"radial": {"delay": "0 ms"}}):
        radial, amplified = scale_channels(*acquire_samples(make_daq(server, names, changes), 0.3)).values()
        lags.append(int(np.correlate(radial, amplified[100:-100]).argmax()) - 100)
    assert lags == [0, 40]


def test_an_unknown_filter_delay_is_refused_only_beside_another_module(serve_chassis, monkeypatch):
    monkeypatch.setitem(ni_channels._DELTA_SIGMA_DELAYS, 9234, None)
    _, server = serve_chassis()
    acquire_samples(make_daq(server, ["regulator"]), 0.01)
    with pytest.raises(DaqLostError, match=r"'regulator': the filter delay of the .*9234 is unknown"):
        make_daq(server, ["regulator", "amplified"]).start()


@pytest.mark.parametrize(
    ("name", "rate", "expected_hz"),
    [("regulator", "25 kHz", 25_600), ("regulator", "100 Hz", 51_200 / 31), ("load_cell", "11 kHz", 12_500)],
)
def test_the_coerced_rate_is_the_tracks_rate_as_in_process(serve_chassis, name, rate, expected_hz):
    simulation, server = serve_chassis([name], rate=rate)
    track, _ = acquire_samples(make_daq(server, [name], rate=rate), 0.01)
    assert track.rate_hz == simulation.daq.track.rate_hz == expected_hz


@pytest.mark.parametrize(
    ("name", "changes", "daq_keys", "message"),
    [
        ("radial", {"excitation": "4 mA"}, {}, "'radial' on cDAQ1Mod1/ai0: .* does not support .*excitation"),
        ("radial", {"input": "cDAQ1Mod5/ai0"}, {}, "'radial' on cDAQ1Mod5/ai0: .* does not support"),
        ("radial", {"terminal": "rse"}, {}, "'radial' .*terminal_configuration"),
        ("radial", {"range": "10 V"}, {}, "'radial' .*range"),
        ("radial", {}, {"rate": "100 kHz"}, "SampClk.Rate. Maximum value: 51200"),
        ("radial", {"input": "cDAQ2Mod1/ai0"}, {}, "cDAQ2Mod1 does not exist"),
        ("load_cell", {"input": "cDAQ1Mod1/ai0"}, {}, "'load_cell' .* cannot make this type of measurement"),
        ("load_cell", {"excitation": "7 V"}, {}, "'load_cell' .*excitation"),
        ("tread", {"input": "cDAQ1Mod2/ai0"}, {}, "'tread' .* cannot make this type of measurement"),
        ("drum", {"input": "cDAQ1Mod4/ctr7"}, {}, "'drum' .* has no such terminal"),
    ],
)
def test_a_setting_that_the_device_lacks_is_refused_and_nothing_stays_reserved(
    serve_chassis, name, changes, daq_keys, message
):
    _, server = serve_chassis()
    with pytest.raises(RefusedError, match=message):
        machine.connect_daq(
            make_chassis_settings([name, "regulator"], {name: changes}, server=server, **daq_keys)
        )
    with grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]) as channel:
        behavior = nidaqmx.SessionInitializationBehavior.INITIALIZE_SERVER_SESSION
        options = nidaqmx.GrpcSessionOptions(channel, "tirerig-cdaq1", initialization_behavior=behavior)
        nidaqmx.Task("tirerig-cdaq1", grpc_options=options).close()


def test_modules_of_two_chassis_are_refused(serve_chassis):
    names, changes = ["regulator", "amplified"], {"amplified": {"input": "cDAQ2Mod1/ai0"}}
    _, server = serve_chassis(names, changes)
    with pytest.raises(DaqLostError, match=r"'amplified' .* cannot share a clock"):
        make_daq(server, names, changes).start()


@pytest.mark.parametrize("quadrature", [True, False])
def test_an_encoder_loses_no_edge_when_its_counter_wraps(serve_chassis, quadrature, mocker):
    names, changes = ["drum", "amplified"], {"drum": {"quadrature": quadrature}}
    start_task = mocker.spy(daq_server.Driver, "start_task")
    _, server = serve_chassis(names, changes)
    daq = make_daq(server, names, changes)
    track = daq.start()
    counter = start_task.call_args_list[0].args[1]
    counter.counter_total = 2**32 - 1000
    daq.read(1)
    edges = daq.read(5000)[0]
    daq.stop()
    assert counter.counter_total > 2**32
    assert edges.sum() == pytest.approx(
        0.5 * SPEED_M_S / (2 * math.pi) * 2500 * (1 + 3 * quadrature), rel=0.002
    )
    assert track.channels[0].apply_scale(edges).mean() == pytest.approx(30 * SPEED_M_S / math.pi, rel=0.002)


def test_a_chassis_restarts_after_an_overrun_and_keeps_the_samples_before_a_stall(serve_chassis):
    names = ["load_cell", "drum", "amplified"]
    simulation, server = serve_chassis(names)
    daq = make_daq(server, names)
    track = daq.start()
    simulation.clock.sleep_until(simulation.clock.get_time_s() + 11)
    with pytest.raises(DaqOverrunError):
        daq.read(100)
    assert daq.start() == track
    simulation.clock.sleep_until(simulation.clock.get_time_s() + 0.05)
    simulation.plant.inject_fault("stall")
    partial = daq.read(1024)
    assert partial.shape[1] == pytest.approx(500, abs=1)
    assert track.channels[0].apply_scale(partial[0]) * 9.80665 == pytest.approx(LOAD_N, rel=0.1)
    with pytest.raises(DaqLostError, match="stalled"):
        daq.read(1)
    daq.stop()


def test_the_tasks_of_a_killed_client_stay_reserved_until_they_are_reclaimed(serve_chassis, monkeypatch):
    monkeypatch.setattr(ni_session, "_ABANDONED_AFTER_S", 0.2)
    names = ["regulator", "drum"]
    simulation, server = serve_chassis(names)
    client = (
        "import os, pickle, sys; daq = pickle.load(sys.stdin.buffer);"
        "daq.start(); daq.open_output('cDAQ1Mod8/ao0', 0, 5, -1); os._exit(9)"
    )
    pickled_daq = pickle.dumps(make_daq(server, names))
    assert subprocess.run([sys.executable, "-c", client], input=pickled_daq, check=False).returncode == 9
    simulation.clock.sleep_until(simulation.clock.get_time_s() + 120)
    with (
        grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]) as channel,
        nidaqmx.Task(grpc_options=nidaqmx.GrpcSessionOptions(channel, "")) as other_task,
    ):
        other_task.ai_channels.add_ai_voltage_chan("cDAQ1Mod1/ai1")
        with pytest.raises(nidaqmx.DaqError, match="reserved"):
            other_task.start()
        daq = make_daq(server, names)
        assert acquire_samples(daq, 0.1)[1].shape == (2, 1024)
        daq.open_output("cDAQ1Mod8/ao0", 0, 5, -1).close()
        other_task.start()
        with pytest.raises(DaqLostError, match="held by another program"):
            daq.start()


def test_a_second_client_is_refused_and_does_not_disturb_one_that_is_reading(serve_chassis):
    _, server = serve_chassis(["amplified"])
    daq, is_done, sample_counts = make_daq(server, ["amplified"]), threading.Event(), []
    daq.start()

    def read_blocks():
        while not is_done.wait(0.02):
            sample_counts.append(daq.read(10).shape[1])

    (reader := threading.Thread(target=read_blocks)).start()
    try:
        with pytest.raises(DaqLostError, match="being read by another tirerig run"):
            make_daq(server, ["amplified"]).start()
    finally:
        is_done.set()
        reader.join()
    assert {*sample_counts, daq.read(10).shape[1]} == {10}
    daq.stop()


def test_the_server_may_have_an_ipv6_address(serve_chassis):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    _, server = serve_chassis(["amplified"], host="[::1]")
    assert acquire_samples(make_daq(server, ["amplified"]), 0.01)[1].shape == (1, 100)


@pytest.mark.parametrize("is_served", [True, False])
def test_an_output_is_checked_set_and_left_at_its_idle_voltage(serve_chassis, is_served):
    simulation, server = serve_chassis(["amplified"])
    daq = make_daq(server, ["amplified"]) if is_served else simulation.daq
    for terminal, max_v, message in (
        ("cDAQ1Mod5/ao0", 5, "no such terminal"),
        ("cDAQ1Mod8/ao4", 5, "no such terminal"),
        ("cDAQ1Mod8/ao0", 12, "does not support"),
    ):
        with pytest.raises(RefusedError, match=f"Output {terminal}: .*{message}"):
            daq.open_output(terminal, 0, max_v, -1)
    output = daq.open_output("cDAQ1Mod8/ao1", 0, 5, -1)
    acquire_samples(daq, 0.01)
    output.write_voltage(2.5)
    for volts in (5.1, math.nan):
        with pytest.raises(DaqLostError, match="cannot output"):
            output.write_voltage(volts)
    output.close()
    assert [entry[1:] for entry in simulation.plant.analog_outputs] == [
        ("cDAQ1Mod8/ao1", volts) for volts in (-1, 2.5, -1)
    ]
    output = daq.open_output("cDAQ1Mod8/ao1", 0, 5, -1)
    simulation.plant.inject_fault("unplug")
    simulation.clock.sleep_until(simulation.clock.get_time_s() + 0.05)
    with pytest.raises(DaqLostError, match="is gone"):
        output.write_voltage(1)
    output.close()


def test_the_doctor_names_a_coerced_rate_and_a_wrong_pulse_count(serve_chassis):
    _, server = serve_chassis()
    machine_values = {"load": LOAD_N, "pressure": PRESSURE_PA, "speed": SPEED_M_S}
    for pulse_count, expected_failures in ((2500, []), (2048, ["drum"])):
        rig = make_chassis_settings(changes={"drum": {"pulses_per_revolution": pulse_count}}, server=server)
        findings = check_daq(rig, machine.connect_daq(rig), machine_values)
        assert [subject for result, subject, _ in findings if result == "FAILED"] == expected_failures
    assert any("from 10000 Hz to 10240 Hz" in text for _, _, text in findings)
