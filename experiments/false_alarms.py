"""Check `scan`'s stated false-alarm rates against the counts in noise that holds no mergers.

python experiments/false_alarms.py --hours 3        simulated noise with glitches
python experiments/false_alarms.py --strain PATH    your own
"""

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from scipy import stats
from simulated_strain import save_gwosc, simulate_strain

import denoise

RATE = 2048
SECONDS_PER_GLITCH = 20
RATES_PER_DAY = (10, 30, 100, 300, 1000)


def simulate_directories(hours: float, seconds_per_file: int, seed: int) -> Iterator[Path]:
    """Yield temporary directories of simulated H1 and L1 strain. Each is deleted when the next is
    requested."""
    for index in range(math.ceil(hours * 3600 / seconds_per_file)):
        strain = simulate_strain(
            seconds_per_file, RATE, seconds_per_file // SECONDS_PER_GLITCH, seed=seed + index
        )
        with tempfile.TemporaryDirectory() as directory:
            for name, row in zip(("H1", "L1"), strain, strict=False):
                save_gwosc(Path(directory, f"{name}.hdf5"), name, row, RATE)
            yield Path(directory)


def main(
    hours: float = 3.0,
    seconds_per_file: int = 4096,
    seed: int = 100,
    strain: Path | None = None,
    model: Path | None = None,
) -> None:
    reported_rates, analysed, gates = [], 0.0, 0
    for source in [strain] if strain else simulate_directories(hours, seconds_per_file, seed):
        result = denoise.scan(source, model=model)
        reported_rates.append(result.triggers["false_alarms_per_day"].to_numpy())
        analysed, gates = analysed + result.analysed_seconds, gates + len(result.gates)
    print(f"{analysed / 3600:.2f} h of {strain or 'simulated H1+L1 noise'}, with {gates} glitches gated")
    print("stated rate a day   expected   counted   95% Poisson range")
    for rate in RATES_PER_DAY:
        expected, counted = rate * analysed / 86400, (np.concatenate(reported_rates) <= rate).sum()
        low, high = stats.poisson.interval(0.95, expected)
        print(f"{rate:17} {expected:10.1f} {counted:9}   {low:.0f} to {high:.0f}")


if __name__ == "__main__":
    typer.run(main)
