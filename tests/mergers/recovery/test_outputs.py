from dataclasses import replace

import numpy as np
import pytest
from full_disk import limit_file_size, read_tree
from gwpy.frequencyseries import FrequencySeries
from gwpy.timeseries import TimeSeries, TimeSeriesDict
from pycbc.types import load_timeseries

import denoise
from denoise.mergers.recovery import outputs
from experiments.simulated_strain import GPS_START, save_gwosc, simulate_strain


@pytest.fixture(scope="module")
def recovery(tmp_path_factory):
    """An event in noise, and its output directory."""
    directory = tmp_path_factory.mktemp("recovery")
    path = save_gwosc(directory / "H1.hdf5", "H1", simulate_strain(16, 2048)[0], 2048)
    return denoise.recover(path, at=GPS_START + 8, output=directory / "event"), directory / "event"


@pytest.mark.parametrize("name", ["event.h5", "event.hdf"])
def test_gwpy_and_pycbc_read_the_same_series(recovery, name):
    event, directory = recovery
    channels = TimeSeriesDict.read(directory / name)
    assert len(channels) == len(event["H1"].series)
    for key, expected in event["H1"].series.items():
        from_gwpy = channels[f"H1:{key.upper()}"]
        from_pycbc = load_timeseries(str(directory / "event.hdf"), f"H1/{key}")
        np.testing.assert_array_equal([from_gwpy.value, from_pycbc.numpy()], [expected.values] * 2)
        assert (from_gwpy.t0.value, from_gwpy.dt.value) == (expected.start_time, expected.delta_t)
    assert TimeSeries.read(directory / name, "H1:CLEANED").span == (GPS_START, GPS_START + 16)
    asd = FrequencySeries.read(directory / name, "H1:ASD")
    np.testing.assert_array_equal(asd.value, event["H1"].asd)
    assert (asd.f0.value, asd.df.to_value("Hz")) == (0, event["H1"].delta_f)


@pytest.mark.parametrize("byte_count", [100, 20_000, 300_000])
def test_a_full_disk_keeps_the_whole_previous_event(recovery, byte_count):
    event, directory = recovery
    before = read_tree(directory)
    with limit_file_size(byte_count), pytest.raises(denoise.DenoiseError, match="File too large"):
        outputs.write_event(replace(event, at=event.at + 1), directory)
    assert read_tree(directory) == before
