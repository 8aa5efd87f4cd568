"""Run the chirp paper's Table 1, and print it beside the paper's.

    python experiments/table1.py runs/table1 [OVERRIDE ...]

Overrides go to `denoise.train`, such as `scale=paper data.root=DIR seed=0,1,2`. Run again to resume.
"""

import subprocess
import sys
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from denoise.evaluation.base import concatenate_batches
from denoise.mergers.metrics import compute_auc, compute_true_positive_rate
from denoise.mergers.search.matched_filter import MatchedFilter
from denoise.mergers.sim.populations import get_population
from denoise.mergers.sim.templates import get_template_bank
from denoise.runtime.cores import map_on_cores
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.stage import Stage
from denoise.training.table import summarize_sweep

PAPER_METRICS = {
    "effnet_last": (0.7355, 0.6788),
    "effnet_all": (0.8344, 0.7657),
    "n2c_effnet_last": (0.8206, 0.7535),
    "n2c_effnet_all": (0.8329, 0.7577),
    "n2n_effnet_last": (0.8086, 0.7497),
    "n2n_effnet_all": (0.8209, 0.7604),
}
"""The paper's validation AUC and accuracy."""


def evaluate_matched_filter(config: dict[str, Any]) -> dict[str, object]:
    """Return the table row of the matched filter, on the test samples of the run with this `config`."""
    data = Stage(config).data
    whitener, population = data.preprocessing, config["data"]["population"]
    bank = get_template_bank(population, 12 if config["scale"] == "smoke" else 768)
    search = MatchedFilter(bank, whitener.asd, get_population(population).merger_times)

    def score_block(block_index: int) -> dict[str, torch.Tensor]:
        batch = data.load_block("test", block_index)
        return {"score": search(whitener.whiten(batch["strain"])).score, "label": batch["label"]}

    results = concatenate_batches(map_on_cores(score_block, range(data.count_blocks("test"))))
    scores, labels = results["score"].numpy(), results["label"].bool().numpy()
    true_positive_rate = compute_true_positive_rate(scores, labels, 0.01)
    return {
        "experiment": "matched filter",
        "seeds": 1,
        "AUC": compute_auc(scores, labels),
        "found at 1%": true_positive_rate,
    }


def format_table(sweep: Path) -> str:
    """Format the results of the runs in the directory `sweep` beside the paper's."""
    summary = summarize_sweep(sweep, ["test/auc", "test/accuracy", "test/found_at_1pct"])[0]
    paper = pd.DataFrame(
        [PAPER_METRICS[run.split()[0]] for run in summary["run"]], columns=["AUC", "accuracy"]
    )
    columns = {
        "experiment": summary["run"],
        "seeds": summary["seeds"],
        "AUC": summary["test/auc mean"],
        "± seeds": summary["test/auc std"],
        "paper AUC": paper["AUC"],
        "accuracy": summary["test/accuracy mean"],
        "paper accuracy": paper["accuracy"],
        "found at 1%": summary["test/found_at_1pct mean"],
    }
    configs = [RunDirectory(path.parent).read_config() for path in sweep.glob("*/metrics.json")]
    setups = sorted(
        {f"{config['model']['backbone']['name']} at {config['scale']} scale" for config in configs}
    )
    table = pd.concat([pd.DataFrame(columns), pd.DataFrame([evaluate_matched_filter(configs[0])])])
    return "\n".join(
        [
            table.dropna(axis=1, how="all").to_string(index=False, na_rep="", float_format="{:.4f}".format),
            f"Here: {' and '.join(setups)}, scored on the test split.",
            *dict.fromkeys(summary["data"]),
            "Paper: EfficientNet-B7 on a quarter of G2Net: 126,000 training and 14,000 validation samples.",
        ]
    )


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-") or "=" in sys.argv[1]:
        sys.exit(__doc__)
    directory, *overrides = sys.argv[1:]
    command = [
        "-m",
        "denoise.train",
        "-m",
        f"experiment={','.join(PAPER_METRICS)}",
        f"run_dir='{directory}'",
        *overrides,
    ]
    if status := subprocess.call([sys.executable, *command]):
        sys.exit(status)
    print(format_table(Path(directory)))
