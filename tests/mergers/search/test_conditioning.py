import igwn_segments as segments
import numpy as np
import pytest
from pycbc.types import TimeSeries
from scipy import signal

from denoise.mergers.io.strain import Strain
from denoise.mergers.search.conditioning import FREQUENCIES, STRAIN_UNIT, whiten_strain
from experiments.simulated_strain import GPS_START, simulate_strain

RATE = 2048


def condition_samples(strain, rate=RATE, start=0.0, quality=None):
    return whiten_strain(Strain("H1", GPS_START + start, rate, strain, quality))


def apply_bandpass(series, low=30, high=350):
    return signal.sosfiltfilt(signal.butter(6, (low, high), "band", fs=1024, output="sos"), series)


@pytest.fixture(scope="module")
def noise():
    return simulate_strain(200, RATE)[0]


def test_whitening_matches_pycbc(noise):
    expected_series = TimeSeries(noise * 1e21, 1 / RATE).whiten(
        4, 4, low_frequency_cutoff=15, remove_corrupted=False
    )
    expected_series = apply_bandpass(signal.resample_poly(expected_series.numpy(), 1, 2))[
        8192:-8192
    ] / np.sqrt(512)
    actual_series = apply_bandpass(condition_samples(noise).series)[8192:-8192]
    assert np.corrcoef(actual_series, expected_series)[0, 1] > 0.99
    assert actual_series.std() == pytest.approx(expected_series.std(), rel=0.03)


def test_stream_is_invariant_to_rate_offset_units_and_start(noise):
    expected, inner = condition_samples(noise).series, slice(4096, -4096)
    upsampled = signal.resample(noise, 200 * 6000)
    assert (
        np.abs(condition_samples(upsampled + 7 * upsampled.std(), 6000).series - expected)[inner].max() < 0.02
    )
    assert np.abs(condition_samples(noise * 1e21).series - expected).max() < 0.001
    later = condition_samples(np.roll(noise, -1), start=1 / RATE).series
    assert np.abs(later - expected)[inner].max() < 0.05


def test_psd_drift_is_tracked(noise):
    stream = condition_samples(noise * np.geomspace(1, 4, len(noise)))
    levels = stream.series[10240:-10240].reshape(-1, 10240).std(1)
    assert levels.max() < 1.12 * levels.min()
    early, later = (stream.get_filter(GPS_START + time).asd[200] for time in (50, 150))
    assert later / early == pytest.approx(2, rel=0.1)


def test_invalid_samples_are_skipped_but_cat2_is_kept(noise):
    strain, mask = noise.copy(), np.full(200, 127)
    strain[20 * RATE : 20 * RATE + 512], strain[50 * RATE + 1024 : 53 * RATE] = np.nan, 0
    mask[100], mask[150] = 1, 3
    stream = condition_samples(strain, quality=mask)
    expected_segments = [(0.25, 19.75), (20.5, 50.25), (53.25, 99.75), (101.25, 199.75)]
    assert (np.array(stream.valid_segments) - GPS_START).tolist() == list(map(list, expected_segments))
    assert np.abs(stream.series).max() < 6


def test_lines_and_seismic_noise_do_not_ring_at_segment_edges(noise):
    time = np.arange(len(noise)) / RATE
    strain = noise + 1e-21 * np.sin(2 * np.pi * 60 * time) + 1e-18 * np.sin(2 * np.pi * 3.3 * time)
    uncut = condition_samples(strain).series[50 * 1024 : 150 * 1024]
    cut = condition_samples(strain[50 * RATE : 150 * RATE]).series
    for end in slice(300, 800), slice(-800, -300):
        assert (cut - uncut)[end].std() < 0.3


def test_stopband_is_not_amplified(noise):
    bandpassed = signal.sosfiltfilt(signal.cheby1(8, 0.1, (40, 300), "band", fs=RATE, output="sos"), noise)
    stream, inner = condition_samples(bandpassed), slice(4096, -4096)
    assert np.isinf(stream.filters[0].asd[(FREQUENCIES < 35) | (FREQUENCIES > 320)]).all()
    assert apply_bandpass(stream.series, 18, 30)[inner].std() < 0.002
    assert apply_bandpass(stream.series - condition_samples(noise).series, 50, 250)[inner].std() < 0.02


def test_cropped_stream_keeps_its_times_and_is_zero_padded(noise):
    stream = condition_samples(noise[: 16 * RATE])
    part = stream.crop(segments.segment(GPS_START + 4, GPS_START + 9))
    first = (GPS_START + 3) * 1024
    assert part.series[[0, -1]].tolist() == [0, 0]
    assert (part.extract(first, 7168) == np.pad(stream.series[4096:9216], 1024)).all()


def test_missing_data_marker_is_a_gap(noise):
    strain = noise[: 32 * RATE].copy()
    strain[10 * RATE] = -9999
    stream = condition_samples(strain)
    assert len(stream.valid_segments) == 2
    assert np.abs(stream.series).max() < 6


@pytest.mark.parametrize(("corner", "kind"), [(600, "highpass"), (10, "lowpass")])
def test_strain_without_a_usable_band_is_skipped(noise, corner, kind):
    sections = signal.butter(12, corner, kind, fs=RATE, output="sos")
    assert not condition_samples(signal.sosfiltfilt(sections, noise)[8 * RATE : 24 * RATE]).valid_segments


def test_whitening_asd_is_the_inverse_of_the_filter_response(noise):
    spectrum = condition_samples(noise[: 32 * RATE]).filters[0]
    response = np.abs(signal.freqz(spectrum.taps, worN=FREQUENCIES, fs=1024)[1]) * np.sqrt(512)
    gain = STRAIN_UNIT / spectrum.whitening_asd
    assert np.abs(gain - response).max() < 0.02 * response.max()
    assert gain.min() == pytest.approx(1e-4 * gain.max(), rel=1e-3)
