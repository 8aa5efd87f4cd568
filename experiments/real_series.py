"""Score `denoise.clean` on real signals in real noise, beside classical filters tuned with the truth.

python experiments/real_series.py DIRECTORY

Each CASE.npz holds `truth`, `noise` and `quiet` (more of that noise), each (samples,) or (samples, axes)
of which the first is scored; `rate` in Hz; and `kind`, "events" for transients on a steady background.

blind        the series alone, for cases that are not "events": dB over the best classical filter
strong       the series alone, with the signal 10 dB stronger: dB over the input
noise        with `quiet` as the noise sample: dB over the best classical filter
background   with remove="background", for "events": the same
noisereduce  dB of `noise` over that package's better mode, given the same sample; if it is installed
stated       with the sample: the stated error over the true one, in dB
"""

import argparse
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from series_benchmark import score_classical_filters

import denoise
from denoise.series.cleaning.methods import METHODS
from denoise.series.metrics import compute_snr_db

FILTERS = ("butterworth", "wavelet")
STRONG_GAIN = 10**0.5


def compute_margins(path: Path, method: str) -> dict[str, float]:
    """Return the table's columns in dB for the case at `path`."""
    case = np.load(path)
    truth, noise, noise_reference = (
        case[key].reshape(len(case[key]), -1)[:, 0].astype(float) for key in ("truth", "noise", "quiet")
    )
    noisy, strong, rate = truth + noise, STRONG_GAIN * truth, float(case["rate"])
    best = max(score_classical_filters(noisy, truth, FILTERS).values())
    settings: dict[str, Any] = {"rate": rate, "method": method}
    sampled = denoise.clean(noisy, noise=noise_reference, details=True, **settings)
    row = {
        "strong": compute_snr_db(strong, denoise.clean(strong + noise, **settings))
        - compute_snr_db(strong, strong + noise),
        "noise": compute_snr_db(truth, sampled.data) - best,
        "stated": 10 * np.log10(sampled.channels[0].error_after ** 2 / np.mean((sampled.data - truth) ** 2)),
    }
    mode, remove = ("background", "background") if case["kind"] == "events" else ("blind", None)
    row[mode] = compute_snr_db(truth, denoise.clean(noisy, remove=remove, **settings)) - best
    if find_spec("noisereduce"):
        from noisereduce import reduce_noise

        # noisereduce rejects low rates. Its frames are in samples, so the rate has little effect.
        peer_results = (
            reduce_noise(noisy, 16_000, is_stationary, y_noise=noise_reference)
            for is_stationary in (True, False)
        )
        row["noisereduce"] = compute_snr_db(truth, sampled.data) - max(
            compute_snr_db(truth, values) for values in peer_results
        )
    return row


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument(
        "--method", choices=[name for name in METHODS if METHODS[name].supports_remove], default="auto"
    )
    options = parser.parse_args(arguments)
    rows = {
        path.stem: compute_margins(path, options.method) for path in sorted(options.directory.glob("*.npz"))
    }
    if not rows:
        parser.error(f"{options.directory} holds no CASE.npz")
    columns = ["blind", "strong", "noise", "background", "noisereduce", "stated"]
    table = pd.DataFrame(rows.values(), list(rows), columns)
    print(
        pd.concat([table, table.agg(["mean", "median", "min"])]).to_string(
            float_format="{:.2f}".format, na_rep=""
        )
    )


if __name__ == "__main__":
    main()
