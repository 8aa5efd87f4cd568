"""Score `denoise.clean` beside classical filters that were tuned with the truth. SNR in dB.

python experiments/series_benchmark.py DIRECTORY    # each CASE.csv that has a CASE.truth.npy
python experiments/series_benchmark.py tuning      # simulated kinds that the method was developed on
python experiments/series_benchmark.py held-out    # simulated kinds that it was not
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import fft, optimize, signal
from series_kinds import HELD_OUT_KINDS, TUNING_KINDS, simulate

import denoise
from denoise.series.cleaning.methods import METHODS
from denoise.series.dsp.dct import compute_dct, get_dct_frequencies, invert_dct
from denoise.series.io.recording import read_recording
from denoise.series.metrics import compute_snr_db, tune_on_truth

KINDS = {"tuning": TUNING_KINDS, "held-out": HELD_OUT_KINDS}
FILTERS = ("butterworth", "wavelet", "kalman", "fold")


def generate_cases(source: str, samples: int, seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name, the noisy series and the clean signal of each case."""
    for kind in KINDS.get(source, ()):
        yield f"{kind[0]} in {kind[1]}", *simulate(*kind, samples, seed)
    for truth in [] if source in KINDS else sorted(Path(source).glob("*.truth.npy")):
        name = truth.name.removesuffix(".truth.npy")
        yield name, read_recording(truth.with_name(f"{name}.csv")).values[:, 0], np.load(truth)


def estimate_dominant_period(values: np.ndarray) -> float:
    """Return the period in samples of the highest spectral peak, refined to a fraction of a bin."""
    time = np.arange(values.size)
    tapered = (values - values.mean()) * signal.windows.hann(values.size)
    peak = max(2, int(np.abs(fft.rfft(tapered)).argmax()))
    solution = optimize.minimize_scalar(
        lambda shift: -abs(tapered @ np.exp(2j * np.pi * (peak + shift) * time / values.size)), bounds=(-1, 1)
    )
    return float(values.size / (peak + solution.x))


def apply_oracle_wiener(noisy: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Apply the Wiener filter of the true signal and noise PSDs, at a resolution of 2048 samples."""
    frequency, power = signal.welch(
        np.array([truth, noisy - truth]), nperseg=min(2048, truth.size), detrend=False
    )
    coefficients = compute_dct(noisy)
    gain = np.interp(get_dct_frequencies(coefficients), frequency, power[0] / power.sum(axis=0))
    return invert_dct(coefficients * gain, noisy.size)


def score_classical_filters(
    noisy: np.ndarray, truth: np.ndarray, filters: Sequence[str] = FILTERS
) -> dict[str, float]:
    """Return the SNR in dB of each of `filters`, tuned on `truth`, and of the oracle Wiener filter."""
    noisy, truth = ((values - truth.mean()) / truth.std() for values in (noisy, truth))
    period = estimate_dominant_period(truth)
    scores = {
        name: compute_snr_db(truth, tune_on_truth(name, noisy, truth, period)(noisy)) for name in filters
    }
    return scores | {"wiener": compute_snr_db(truth, apply_oracle_wiener(noisy, truth))}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source", help="a directory, `tuning` or `held-out`")
    parser.add_argument("--method", choices=METHODS, default="auto")
    parser.add_argument("--samples", type=int, default=60_000, help="the length of each simulated series")
    parser.add_argument("--seed", type=int, default=1, help="the seed of the simulations")
    options = parser.parse_args(arguments)

    titles = ("input", *FILTERS, "wiener", options.method, "gain", "seconds")
    print(f"{'':26}" + "".join(f"{title:>12}" for title in titles))
    gains = []
    for name, noisy, truth in generate_cases(options.source, options.samples, options.seed):
        start_time = time.perf_counter()
        score = compute_snr_db(truth, denoise.clean(noisy, method=options.method))
        seconds = time.perf_counter() - start_time
        classical = score_classical_filters(noisy, truth).values()
        gains.append(score - max(classical))
        row = (compute_snr_db(truth, noisy), *classical, score, gains[-1], seconds)
        print(f"{name:26}" + "".join(f"{value:12.1f}" for value in row), flush=True)
    if not gains:
        parser.error(f"{options.source} holds no CASE.truth.npy")
    print(f"Gain over the best classical filter: mean {np.mean(gains):.1f} dB, minimum {min(gains):.1f} dB")


if __name__ == "__main__":
    main()
