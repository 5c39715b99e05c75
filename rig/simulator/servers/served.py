"""A whole simulated rig, served in real time, with the rig file that reaches it."""

import contextlib
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, TextIO

import tomlkit
from filelock import FileLock, Timeout

from acquisition import units
from acquisition.atomic import atomic_write
from acquisition.errors import RefusedError, import_extra
from acquisition.signals import BUILT_IN_SIGNALS, LOAD, PRESSURE, SPEED
from rig import settings as rig_settings
from rig.clock import RealClock
from rig.settings import Settings
from rig.settings.links import ARM_WATCHDOG, FEED_WATCHDOG, LinkSettings, SerialCapableSettings
from rig.settings.modbus import ModbusSettings
from rig.settings.opcua import OpcUaSettings
from rig.settings.scpi import ScpiSettings
from rig.simulator.faults import PC_FAULTS
from rig.simulator.motion import STEP_S
from rig.simulator.plant import Plant, State
from rig.simulator.scene import Scene
from rig.simulator.servers import HOST, daq, modbus, scpi
from rig.simulator.servers.serial_port import serve_serial_port
from rig.simulator.simulation import make_tire
from rig.simulator.tire import Tire

LinkKind = Literal["scpi", "scpi-serial", "modbus", "modbus-rtu", "opcua"]

_HEADER = (
    "# SIMULATED: written anew at each start of `tirerig simulate`, and good for as long as that runs.\n"
)
_BAUD_RATE = 115_200
_TRUTH_STEP_COUNT = round(0.1 / STEP_S)


@dataclass(frozen=True)
class ServedRig:
    rig_file: Path
    plant: Plant  # Gives the true state, and accepts further faults.


@contextlib.contextmanager
def serve(
    directory: Path,
    scene: Scene,
    *,
    watchdog: bool,
    link: LinkKind,
    rate: str,
    mains: str,
    rig: Settings | None = None,
) -> Iterator[ServedRig]:
    """Listen on loopback, then write rig.toml and keep truth.csv, both in `directory`.

    The rig that is served is `rig`, or else the template with `link`, `rate`, `mains` and the scene's tire.
    """
    if pc_faults := [fault.kind for fault in scene.faults if fault.kind in PC_FAULTS]:
        raise RefusedError(
            f"{pc_faults[0]} is a fault of the controller's PC. Give it to `tirerig run --simulate`."
        )
    if directory.is_file():
        raise RefusedError(f"--out: {directory} is a file, but must be a directory.")
    rig_file = directory / "rig.toml"
    if rig_file.exists() and not rig_file.read_bytes().startswith(_HEADER.strip().encode()):
        raise RefusedError(
            f"--out: {rig_file} is not the simulator's own, and would be lost. Name another directory."
        )
    document: Any = tomlkit.parse(rig.text) if rig else _adapt_template(link, rate, mains, scene.tire)
    if rig:
        scene.tire = replace(make_tire(rig), polarity=scene.tire.polarity)
    if not watchdog:
        _remove_watchdogs(
            document, (rig or rig_settings.parse_settings(rig_settings.read_template())).declared_links
        )
    settings = rig_settings.parse_settings(tomlkit.dumps(document), "The simulated rig")
    clock = RealClock()
    plant = Plant(scene, clock, settings)

    directory.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / ".simulate.lock", timeout=0))
        except Timeout:
            raise RefusedError(
                f"Another simulator is serving {directory}. End it, or name another directory."
            ) from None
        rig_file.unlink(missing_ok=True)
        truth_file = stack.enter_context((directory / "truth.csv").open("w", encoding="utf-8", buffering=1))
        stack.enter_context(_log_true_state(plant, truth_file))
        for name, link_settings in settings.declared_links.items():
            stack.enter_context(
                _serve_link(plant, link_settings, _find_link_table(document, name, link_settings))
            )
        if settings.daq:
            document["daq"]["server"] = f"{HOST}:{stack.enter_context(daq.serve(plant, clock, settings.daq))}"
        with atomic_write(rig_file, sync=False) as partial:
            partial.write_text(_HEADER + tomlkit.dumps(document).removeprefix(_HEADER), encoding="utf-8")
        yield ServedRig(rig_file, plant)


def _adapt_template(link: LinkKind, rate: str, mains: str, tire: Tire) -> Any:
    document: Any = tomlkit.parse(rig_settings.read_template())
    for axis in document["machine"].values():
        axis["link"] = {"scpi": "drum", "modbus": "plc", "opcua": "server"}[link.partition("-")[0]]
    drum, plc = document["scpi"]["drum"], document["modbus"]["plc"]
    if link == "scpi-serial":
        drum.update({"resource": "ASRL1::INSTR", "baud_rate": _BAUD_RATE})
    elif link == "modbus-rtu":
        del plc["host"], plc["port"]
        plc.update({"serial_port": "COM1", "baud_rate": _BAUD_RATE})
    elif link == "opcua":
        nodes = {key: {name: f"ns=2;s=Drum.{name}" for name in drum[key]} for key in ("read", "write")}
        document["opcua"] = {
            "server": {"endpoint": "opc.tcp://plc.invalid", "units": dict(drum["units"]), **nodes}
        }
    document["daq"]["rate"] = f"{units.to_si(rate, 'rate', '--rate'):g} Hz"
    document["daq"]["mains"] = f"{units.to_si(mains, 'rate', '--mains'):g} Hz"
    document["tire"]["diameter"] = f"{1000 * tire.diameter_m:g} mm"
    return document


def _find_link_table(document: Any, name: str, link: LinkSettings) -> Any:
    return next(table for key, table in document[link.TABLE].items() if key.lower() == name)


def _remove_watchdogs(document: Any, links: Mapping[str, LinkSettings]) -> None:
    for name, link in links.items():
        table = _find_link_table(document, name, link)
        table["read"].pop("watchdog_tripped", None)
        for command in (ARM_WATCHDOG, FEED_WATCHDOG):
            table.get("write", {}).pop(command, None)


@contextlib.contextmanager
def _serve_link(plant: Plant, link: LinkSettings, table: Any) -> Iterator[None]:
    """Start the link's server, and change its table in the rig file so that it reaches that server."""
    with contextlib.ExitStack() as stack:
        if isinstance(link, OpcUaSettings):
            import_extra("asyncua", "opcua")
            from rig.simulator.servers import opcua

            for key in OpcUaSettings.model_fields.keys() - LinkSettings.model_fields.keys():
                table.pop(key, None)  # The simulator needs no credentials.
            table["endpoint"] = f"opc.tcp://{HOST}:{stack.enter_context(opcua.serve(plant, link))}"
        elif isinstance(link, ScpiSettings):
            port = stack.enter_context(scpi.serve(plant, link))
            device = _serve_serial_port(stack, port, link, table)
            table["resource"] = f"ASRL{device}::INSTR" if device else f"TCPIP::{HOST}::{port}::SOCKET"
            table.pop("library", None)
        elif isinstance(link, ModbusSettings):
            port = stack.enter_context(modbus.serve(plant, link))
            device = _serve_serial_port(stack, port, link, table)
            table.update({"serial_port": device} if device else {"host": HOST, "port": port})
        if link.is_exclusive:
            table["connections"] = 1
        yield


def _serve_serial_port(
    stack: contextlib.ExitStack, port: int, link: SerialCapableSettings, table: Any
) -> str:
    """Return the path of a pseudo-terminal that reaches the server, if the link uses a serial port."""
    if not link.uses_serial_port:
        return ""
    table.update(parity="none", data_bits=8, flow_control="none")  # A pseudo-terminal has no others.
    return stack.enter_context(serve_serial_port(port, link.baud_rate))


@contextlib.contextmanager
def _log_true_state(plant: Plant, file: TextIO) -> Iterator[None]:
    """Also keeps the plant advancing while no client polls, so that its watchdog trips on time."""
    custom = [spec.signal for name, spec in plant.settings.signals.items() if name not in BUILT_IN_SIGNALS]
    states: deque[State] = deque()
    finished = threading.Event()

    def write_rows() -> None:
        while not finished.wait(STEP_S):
            latest = plant.state
            while states and states[0].time_s <= latest.time_s:
                state = states.popleft()
                if round(state.time_s / STEP_S) % _TRUTH_STEP_COUNT == 0:
                    axes = zip((LOAD, PRESSURE, SPEED), state[1:4], strict=True)
                    cells = [f"{state.time_s:.1f}", *(f"{axis.from_si(value):.2f}" for axis, value in axes)]
                    cells += [f"{signal.from_si(state.signals[signal.name]):z.6g}" for signal in custom]
                    file.write(",".join(cells) + "\n")

    file.write(
        ",".join(["time_s,load_kgf,pressure_kpa,speed_kmh", *(signal.header for signal in custom)]) + "\n"
    )
    plant.watchers.append(states.append)
    thread = threading.Thread(target=write_rows, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
