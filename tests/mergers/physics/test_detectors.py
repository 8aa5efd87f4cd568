import numpy as np
import pytest
from pycbc.detector import Detector

from denoise.mergers.physics import detectors
from denoise.mergers.sim.detectors import GPS_TIME, SIDEREAL_ANGLE

NAMES = ("H1", "L1", "V1")


def test_antenna_patterns_and_delays_match_pycbc():
    right_ascension, declination, polarization = np.random.default_rng(0).uniform(-1.5, 1.5, (3, 20))
    directions = detectors.compute_directions(4 * right_ascension, declination, SIDEREAL_ANGLE)
    patterns = detectors.compute_antenna_patterns(NAMES, directions, polarization)
    delays = detectors.compute_geocenter_delays(NAMES, directions)
    for index, site in enumerate(Detector(name, GPS_TIME) for name in NAMES):
        plus, cross = site.antenna_pattern(4 * right_ascension, declination, polarization, GPS_TIME)
        expected_delays = site.time_delay_from_earth_center(4 * right_ascension, declination, GPS_TIME)
        np.testing.assert_allclose(patterns[:, index], plus + 1j * cross, atol=1e-5)
        np.testing.assert_allclose(delays[:, index], expected_delays, atol=1e-8)


def test_max_travel_time_matches_pycbc():
    expected = Detector("H1").light_travel_time_to_detector(Detector("V1"))
    assert detectors.compute_max_travel_time(NAMES) == pytest.approx(expected)
    assert detectors.compute_max_travel_time(["L1"]) == 0
