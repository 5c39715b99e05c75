"""Edits of a rig file's text that command options stand for."""

from typing import Any

import tomlkit

from rig.settings.file import Settings, parse_settings


def add_rolling_resistance_inputs(template: str) -> str:
    """Return the template with the drum's diameter and the signals `spindle_force` and `ambient`."""
    document: Any = tomlkit.parse(template)
    document["machine"]["drum_diameter"] = tomlkit.item("1.7 m").comment("the simulator's: enter your own")
    link, document["signals"] = document["scpi"]["drum"], tomlkit.table(is_super_table=True)
    for name, unit, query in (("spindle_force", "N", "MEAS:SPIN?"), ("ambient", "degC", "MEAS:AMB?")):
        link["units"][name], link["read"][name] = unit, query
        document["signals"][name] = {"link": "drum"}
    return tomlkit.dumps(document)


def set_tread_loss(settings: Settings, tread_loss: str) -> Settings:
    """Return `settings` with `simulator.tread_loss`, also in the text that a run records."""
    document: Any = tomlkit.parse(settings.text)
    document.setdefault("simulator", {})["tread_loss"] = tread_loss
    return parse_settings(tomlkit.dumps(document), "--tread-loss")
