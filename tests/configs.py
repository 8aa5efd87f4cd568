"""Experiments' configs and stages, composed in this process. No backbone needs a download."""

from commands import OFFLINE, ROOT

from denoise.train import compose
from denoise.training.runs.prerequisite import Prerequisite
from denoise.training.runs.stage import Stage

EXPERIMENTS = sorted(path.stem for path in (ROOT / "conf/experiment").glob("*.yaml"))


def compose_config(experiment, *overrides, scale="smoke"):
    offline = OFFLINE if "effnet" in experiment and scale == "smoke" else ()
    return compose([f"experiment={experiment}", f"scale={scale}", *offline, *overrides])


def create_stage(experiment, *overrides, scale="smoke"):
    return Stage(compose_config(experiment, *overrides, scale=scale))


def create_filter_stage(experiment, *overrides, scale="smoke"):
    return Prerequisite(compose_config(experiment, *overrides, scale=scale), "filter").stage
