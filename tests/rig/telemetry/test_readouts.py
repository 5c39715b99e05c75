import math

from acquisition.signals import Signal
from estimation.interface import ForceEstimate
from rig.telemetry.readouts import ReadoutBuffer


def test_a_force_is_paired_with_the_load_at_its_contact_and_a_withheld_one_has_no_number():
    buffer = ReadoutBuffer("m", "force", 1000, Signal("load", "kgf"))
    buffer.add_estimates([ForceEstimate(100, 301.0, 299.0, 303.0, "ok", 301.0, 300.5, "")])
    assert (
        buffer.get_readout(200, 200, None).text
        == "301 kgf (299 kgf to 303 kgf), measured at that contact 300.5 kgf"
    )
    buffer.add_estimates(
        [ForceEstimate(250, *[math.nan] * 3, "load cell mismatch", math.nan, 340.0, "", 301.5)]
    )
    readout = buffer.get_readout(300, 300, None)
    assert readout.text == "load cell mismatch, measured at that contact 340 kgf"
    assert [estimate["force_kgf"] for estimate in readout.last_valid] == [301.0]
