from rig.safety.trips import TripCause


def test_the_causes_that_format_1_stored_keep_their_values_and_stops():
    gentle = ["operator", "script", "settling", "sensor", "temperature", "daq", "recording", "guard", "error"]
    urgent = ["burst", "leak", "overload", "overspeed", "overpressure", "travel"]
    urgent += ["emergency stop", "local", "link", "watchdog"]
    assert [TripCause(value).is_urgent for value in gentle + urgent] == [False] * 9 + [True] * 10
