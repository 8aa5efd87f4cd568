"""Measure `denoise.recover` on known mergers, on plain noise and on glitches.

python experiments/recovery_table.py mergers [--noise FILE] [--count 150]
python experiments/recovery_table.py noise [--noise FILE] [--count 500]
python experiments/recovery_table.py glitches --clips FILE.npz [--noise FILE]
python experiments/recovery_table.py both --clips FILE.npz [--noise FILE]

The noise is any strain that `denoise scan` reads, with at least 32 contiguous seconds, or else Gaussian.
The clips are an array `clips` of whitened strain at 2048 Hz, each with a glitch in its middle.
"""

import enum
import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from recovery_trials import GPS_TIME, RATE, Trial, create_trial
from scipy import fft

import denoise
from denoise.mergers.recovery.reconstruction import DetectorReconstruction
from denoise.runtime.progress import show_progress

SNR_EDGES = (7, 10, 15, 30)
"""Injections cycle through these SNR ranges. Within each, the SNR follows sources that are uniform
in volume."""
MAX_TIME_ERROR_SECONDS, MAX_GLITCH_OFFSET_SECONDS = 0.1, 0.1
"""Maximum offsets from the merger to the requested time, and to a glitch."""
SIGNAL_POWER_FRACTION = 0.99
"""Coverage is evaluated over the central interval that holds this fraction of the true signal's power."""
MIN_OVERLAP = 0.9


class Kind(enum.StrEnum):
    MERGERS, NOISE, GLITCHES, BOTH = "mergers", "noise", "glitches", "both"


def main(
    kind: Kind,
    noise: Path | None = None,
    clips: Path | None = None,
    count: int = 120,
    detectors: str = "H1,L1",
    population: str = "g2net",
    seed: int = 0,
    rows: Path | None = None,
) -> None:
    """Run `count` trials of one kind and print their figures. `rows` is a CSV file for the single trials."""
    if kind in (Kind.GLITCHES, Kind.BOTH) and clips is None:
        raise typer.BadParameter(f"{kind} needs --clips.")
    glitches = np.load(clips)["clips"] if clips else np.empty(0)
    results = []
    for index in show_progress(range(count), "Trials"):
        rng = np.random.default_rng([seed, index])
        trial = create_trial(noise, detectors.split(","), rng)
        add_transients(trial, kind, index, glitches, population, rng)
        results.append(evaluate_trial(trial, rng))
        if rows:
            pd.DataFrame(results).to_csv(rows)
    typer.echo(format_summary(kind, pd.DataFrame(results)))


def add_transients(
    trial: Trial, kind: Kind, index: int, clips: np.ndarray, population: str, rng: np.random.Generator
) -> None:
    if kind in (Kind.MERGERS, Kind.BOTH):
        first = index % 3 if kind == Kind.MERGERS else 2
        low, high = SNR_EDGES[first : first + 2]
        trial.add_merger(population, rng.uniform(high**-3, low**-3) ** (-1 / 3), rng)
    if kind in (Kind.GLITCHES, Kind.BOTH):
        repetition, clip = divmod(index, len(clips))
        trial.add_glitch(
            clips[clip],
            (repetition + clip) % len(trial.detectors),
            rng.uniform(-1, 1) * MAX_GLITCH_OFFSET_SECONDS,
        )


def evaluate_trial(trial: Trial, rng: np.random.Generator) -> dict[str, float]:
    started = time.process_time()
    event = denoise.recover(
        trial.to_series(), at=GPS_TIME + trial.time + rng.uniform(-1, 1) * MAX_TIME_ERROR_SECONDS
    )
    row = {
        "detected": event.detected,
        "log_odds": event.log_odds,
        "glitch_snr": max(map(event.compute_glitch_snr, event.detectors)),
        "residual_p": event.compute_residual_p_value(event.detectors[0]),
        "cpu_seconds": time.process_time() - started,
    }
    if trial.truth:
        row |= trial.truth | {
            "snr": float(np.linalg.norm(trial.whiten(trial.signal))),
            "overlap": trial.compute_overlap(
                np.array([event[name].signal.values for name in trial.detectors])
            ),
        }
    if trial.truth and event.detected:
        is_covered = [
            _compute_band_coverage(event[name], true_signal)
            for name, true_signal in zip(trial.detectors, trial.signal, strict=True)
        ]
        row |= {
            "effective_draws": event.effective_draws,
            "covered_band": float(np.concatenate(is_covered).mean()),
        }
        for name, value in trial.truth.items():
            lower, upper = np.quantile(event.samples[name], [0.05, 0.95])
            row[f"covered_{name}"] = float(lower <= value <= upper)
    return row


def _compute_band_coverage(reconstruction: DetectorReconstruction, signal: np.ndarray) -> np.ndarray:
    """Return whether each sample of the true `signal`, whitened with the result's ASD, is inside the band."""
    frequency = fft.rfftfreq(len(signal), 1 / RATE)
    asd = np.interp(
        frequency, np.arange(len(reconstruction.asd)) * reconstruction.delta_f, reconstruction.asd
    )
    gain = (
        ((frequency >= reconstruction.band[0]) & (frequency < reconstruction.band[1]))
        / asd
        * np.sqrt(2 / RATE)
    )
    first = round((reconstruction.whitened_data.start_time - GPS_TIME) * RATE)
    truth = fft.irfft(fft.rfft(signal) * gain).take(
        first + np.arange(len(reconstruction.whitened_data.values)), mode="wrap"
    )
    cumulative_power = np.cumsum(truth**2) / (truth**2).sum()
    is_covered = (reconstruction.whitened_lower.values <= truth) & (
        truth <= reconstruction.whitened_upper.values
    )
    return is_covered[np.abs(cumulative_power - 0.5) < SIGNAL_POWER_FRACTION / 2]


def format_summary(kind: Kind, table: pd.DataFrame) -> str:
    lines = [f"Detected: {table['detected'].sum()} of {len(table)}"]
    if kind == Kind.NOISE:
        lines.append(f"With a glitch removed: {(table['glitch_snr'] > 0).sum()}")
    if kind == Kind.BOTH:
        lines.append(f"Overlap of {MIN_OVERLAP} or more: {(table['overlap'] >= MIN_OVERLAP).sum()}")
    if kind in (Kind.MERGERS, Kind.BOTH):
        ranges = table.groupby(pd.extract(table["snr"], SNR_EDGES), observed=True)
        overlaps = ranges["overlap"].agg(["size", "median", "min"]).join(ranges["detected"].sum())
        lines += ["Overlap by SNR; it is 0 where nothing is detected:", overlaps.round(3).to_string()]
        lines += [
            "Truths inside 90%, of those detected:",
            table.filter(like="covered").mean().round(3).to_string(),
        ]
    seconds = table["cpu_seconds"]
    return "\n".join(
        [*lines, f"CPU seconds a call: median {seconds.median():.1f}, maximum {seconds.max():.1f}"]
    )


if __name__ == "__main__":
    typer.run(main)
