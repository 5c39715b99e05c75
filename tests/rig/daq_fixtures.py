"""A rig file with a CompactDAQ chassis that has every type of channel."""

import tomlkit

from rig import settings

CHASSIS_CHANNELS = {
    "radial": {"type": "iepe", "input": "cDAQ1Mod1/ai0", "role": "radial", "sensitivity": "2 mV/g"},
    "load_cell": {
        "type": "bridge",
        "input": "cDAQ1Mod2/ai0",
        "role": "load",
        "sensitivity": "2 mV/V at 1000 kgf",
        "zero": "0.05 mV/V",
        "excitation": "5 V",
    },
    "tread": {"type": "thermocouple", "input": "cDAQ1Mod3/ai0", "role": "temperature", "thermocouple": "K"},
    "drum": {"type": "encoder", "input": "cDAQ1Mod4/ctr0", "role": "speed", "pulses_per_revolution": 2500},
    "amplified": {"input": "cDAQ1Mod5/ai0", "role": "radial", "sensitivity": "2 mV/g", "terminal": "NRSE"},
    "regulator": {
        "input": "cDAQ1Mod1/ai1",
        "role": "pressure",
        "sensitivity": "10 mV/kPa",
        "range": "5 V",
        "terminal": "pseudodifferential",
    },
}


def make_chassis_text(names=CHASSIS_CHANNELS, changes=None, **daq_keys):
    """Return the template with the channels `names`, each updated by its entry in `changes`."""
    document = tomlkit.parse(settings.read_template()).unwrap()
    document["machine"]["drum_diameter"] = "2 m"
    channels = [{"name": name} | CHASSIS_CHANNELS[name] | (changes or {}).get(name, {}) for name in names]
    channels = [{key: value for key, value in table.items() if value is not None} for table in channels]
    document["daq"] |= {"device": "cDAQ1", "channels": channels} | daq_keys
    return tomlkit.dumps(document)


def make_chassis_settings(*args, **kwargs):
    return settings.parse_settings(make_chassis_text(*args, **kwargs))
