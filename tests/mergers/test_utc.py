import lal

from denoise.mergers.utc import format_utc


def test_utc_agrees_with_lal_across_leap_seconds():
    times = [0, 1126259462, 1167264016, 1167264017, 1167264018, 1400000000]
    expected = ["{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.250Z".format(*lal.GPSToUTC(time)) for time in times]
    assert format_utc([time + 0.25 for time in times]) == expected
    assert "2016-12-31T23:59:60.250Z" in expected
