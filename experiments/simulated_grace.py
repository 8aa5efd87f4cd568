"""Write simulated accelerometer days in GRACE-FO's Level-1A text format, for tests and benchmarks.

python experiments/simulated_grace.py DIRECTORY --days 10
"""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer
from scipy.signal import lfilter

from denoise.runtime.files import atomic_path

FIRST_DAY = date(2023, 6, 1)
DAY_SECONDS = 86_400
STEP_MICROSECONDS = 99_991
ORBIT_SECONDS = 5670.0
OFFSETS = np.array([-1.06e-5, -1.8e-7, -2.0e-7])
NOISE_STDS = np.array([6e-10, 1.5e-9, 8e-10])
PRODUCT_FLAG = "00000100000000000000000000111111"
HEADER = """header:
  dimensions:
    num_records: {rows}
  global_attributes:
    platform: GRACE {satellite}
    processing_level: 1A
    summary: SIMULATED 10-Hz linear and angular accelerations in AF. These are not measurements.
    title: Simulated GRACE-FO Level-1A Accelerometer Data
# End of YAML header
"""


def compute_truth(times: np.ndarray) -> np.ndarray:
    """Return the noise-free linear accelerations in m/s², (rows, 3), at `times` in seconds past 2000."""
    phase = 2 * np.pi * times[:, None] / ORBIT_SECONDS + np.arange(3)
    harmonics = 3e-8 * np.sin(phase) + 8e-9 * np.sin(2 * phase) + 2e-9 * np.sin(3 * phase)
    in_sunlight = np.tanh(40 * (np.sin(phase) + 0.4))
    thruster_fires = times[:, None] % 1013 < 0.6
    return OFFSETS + harmonics + 1e-8 * in_sunlight + 5e-8 * thruster_fires


def write_day(directory: Path, day: int = 0, satellite: str = "C", seconds: int = DAY_SECONDS) -> Path:
    """Write the file of index `day`, continuous with the previous one. Tests shorten a day to `seconds`."""
    midnight = (FIRST_DAY - date(2000, 1, 1)).days * DAY_SECONDS - DAY_SECONDS // 2
    first, last = (-(-(day + end) * seconds * 10**6 // STEP_MICROSECONDS) for end in (0, 1))
    whole, micro = np.divmod(np.arange(first, last) * STEP_MICROSECONDS, 10**6)
    rng = np.random.default_rng([day, ord(satellite)])
    # As in the real files, neighbouring samples of the noise are anticorrelated.
    noise = NOISE_STDS * lfilter([0.88, -0.47], 1, rng.standard_normal((len(whole), 3)), axis=0)
    linear = compute_truth(midnight + whole + 1e-6 * micro) + noise
    angular = [1.3e-5, 1.2e-4, -7.8e-4] + 1e-7 * rng.standard_normal(linear.shape)

    def format_values(values: np.ndarray) -> pa.Array:
        return pa.array(values).cast(pa.string())

    tags = f"R  {satellite}  00000000   {PRODUCT_FLAG} "
    values = map(format_values, [*linear.T, *angular.T, whole % 256])
    lines = pc.binary_join_element_wise(
        format_values(midnight + whole), "", format_values(micro), "", tags, *values, " "
    )
    path = directory / f"ACC1A_{FIRST_DAY + timedelta(day)}_{satellite}_04.txt"
    with atomic_path(path) as partial_path, partial_path.open("w", encoding="ascii") as file:
        file.write(HEADER.format(rows=len(lines), satellite=satellite))
        file.writelines(f"{line}\n" for line in lines.to_pylist())
    return path


def main(directory: Path, days: int = 1, satellite: str = "C", seconds: int = DAY_SECONDS) -> None:
    """Write simulated days of GRACE-FO Level-1A data, 200 MB each, into DIRECTORY."""
    for day in range(days):
        print(write_day(directory, day, satellite, seconds))


if __name__ == "__main__":
    typer.run(main)
