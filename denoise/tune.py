"""Searching an experiment's settings with Optuna. Each trial is an ordinary run directory.

Hydra's own Optuna sweeper cannot resume: it abandons an interrupted trial, and numbers jobs from 0 again.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override
from omegaconf import OmegaConf

from denoise.errors import DenoiseError
from denoise.runtime.extras import import_extra
from denoise.runtime.locks import lock_directory
from denoise.runtime.log_levels import use_log_level
from denoise.train import USER_ERRORS, compose, format_error, train
from denoise.training.callbacks import DivergedError
from denoise.training.runs.directory import RunDirectory
from denoise.training.runs.overrides import parse_override, quote_invalid_values, quote_value

JOURNAL_FILE = "optuna.log"
RANDOM_TRIALS = 5
"""Before the sampler starts to learn. Optuna's ten would be most of a search whose trials take minutes."""
MAX_REPEATS = 50
"""So many draws in a row of settings that were already tried mean that hardly any others are left."""


@dataclass
class Trial:
    directory: Path
    overrides: list[str]
    """The values that were tried, as `python -m denoise.train` takes them."""
    metric: str
    value: float


def tune(
    overrides: Sequence[str],
    out: str | Path,
    *,
    trials: int = 20,
    config_dir: str | Path | None = None,
    device: str = "auto",
) -> list[Trial]:
    """Run trials until `out` holds that many, and return those that did not diverge, the best first.

    Args:
        overrides: Those of `python -m denoise.train`. The ones to search are lists (`model.width=8,16`),
            `range(2,6)`, `interval(0,0.3)`, `int(interval(8,64))` or `tag(log,interval(1e-4,1e-2))`.
        config_dir: A directory of your own configs.
    """
    optuna = import_extra("optuna", "optuna", "`denoise tune`")
    if trials < 1:
        raise DenoiseError(f"--trials is {trials}; it must be at least 1.")
    hardware = [] if device == "auto" else [f"trainer.accelerator={quote_value(device)}"]
    try:
        search = _Search(optuna, overrides, Path(out), None if config_dir is None else Path(config_dir))
        with lock_directory(search.directory), use_log_level(logging.WARNING, "optuna"):
            return search.run(trials, hardware)
    except USER_ERRORS as error:
        raise DenoiseError(format_error(error)) from error


class _Search:
    def __init__(
        self, optuna: Any, overrides: Sequence[str], directory: Path, config_dir: Path | None
    ) -> None:
        self.optuna, self.overrides, self.directory, self.config_dir = (
            optuna,
            overrides,
            directory,
            config_dir,
        )
        parsed = list(map(parse_override, quote_invalid_values(overrides)))
        self.fixed = [str(each.input_line) for each in parsed if not each.is_sweep_override()]
        self.space = {
            each.get_key_element(): self._create_distribution(each)
            for each in parsed
            if each.is_sweep_override()
        }
        if not self.space:
            raise DenoiseError("Nothing is searched. Add a range, such as 'model.lr=interval(1e-4,1e-2)'.")

    def run(self, trials: int, hardware: list[str]) -> list[Trial]:
        study, done = self._load_study(), []
        for number, trial in enumerate(self._iterate_trials(study, trials)):
            directory = RunDirectory(self.directory / f"trial_{number}")
            tried = [f"{key}={value}" for key, value in trial.params.items()]
            if not trial.state.is_finished():
                print(f"Trial {number}: {' '.join(tried)}", flush=True)
                trial = self._run_trial(study, trial, [*self.fixed, *tried, *hardware], directory)
            if trial.value is not None:
                metric = directory.read_record()["monitor"]
                done.append(
                    (trial.value, Trial(directory.path, tried, metric, directory.read_metrics()[metric]))
                )
        if len(metrics := {trial.metric for _, trial in done}) > 1:
            raise DenoiseError(f"The trials cannot be ranked: their metrics are {' and '.join(metrics)}.")
        if not done:
            raise DenoiseError("Every trial diverged. Search lower values of `model.lr`.")
        return [trial for _, trial in sorted(done, key=lambda pair: pair[0])]

    def _load_study(self) -> Any:
        """Return the stored study. That of another search is replaced if it has no result yet."""
        journal = self.optuna.storages.journal
        storage = journal.JournalStorage(journal.JournalFileBackend(str(self.directory / JOURNAL_FILE)))
        study = self.optuna.create_study(storage=storage, study_name="tune", load_if_exists=True)
        earlier = study.user_attrs.get("overrides")
        if earlier not in (None, sorted(self.overrides)):
            if any(self.directory.glob("trial_*/last.ckpt")):
                raise DenoiseError(
                    f"{self.directory} holds the search {' '.join(earlier)}. Repeat it, or change -o."
                )
            self.optuna.delete_study(storage=storage, study_name="tune")
            study = self.optuna.create_study(storage=storage, study_name="tune")
        study.set_user_attr("overrides", sorted(self.overrides))
        return study

    def _iterate_trials(self, study: Any, count: int) -> Iterator[Any]:
        """Yield the trials already begun, then new and distinct ones. Each has its own seed, for resuming."""
        samplers = self.optuna.samplers
        tried: list[dict[str, Any]] = []
        number = repeats = 0
        while len(tried) < count and repeats < MAX_REPEATS:
            if number == len(study.trials):
                learning = samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=number)
                study.sampler = samplers.RandomSampler(number) if repeats else learning
                study.ask(self.space)
            trial, number = study.trials[number], number + 1
            # A kill while it was being drawn leaves a trial with too few settings.
            if trial.params in tried or trial.params.keys() != self.space.keys():
                study.tell(trial.number, state=self.optuna.trial.TrialState.FAIL, skip_if_finished=True)
                repeats += 1
            else:
                tried.append(trial.params)
                repeats = 0
                yield trial

    def _run_trial(self, study: Any, trial: Any, overrides: list[str], directory: RunDirectory) -> Any:
        """Run or resume a trial, and tell the study, which minimises."""
        config = compose([*overrides, f"run_dir={quote_value(str(self.directory))}"], self.config_dir)
        try:
            value = train(OmegaConf.create(config), directory.path, quote_invalid_values(overrides))
        except DivergedError as error:
            print(error, flush=True)
            return study.tell(trial.number, state=self.optuna.trial.TrialState.FAIL)
        return study.tell(trial.number, -value if directory.read_record()["higher_is_better"] else value)

    def _create_distribution(self, override: Override) -> Any:
        kinds, sweep = self.optuna.distributions, override.value()
        if not isinstance(sweep, IntervalSweep):
            return kinds.CategoricalDistribution(list(override.sweep_string_iterator()))
        kind = kinds.IntDistribution if isinstance(sweep.start, int) else kinds.FloatDistribution
        try:
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        except ValueError as error:
            raise DenoiseError(f"Cannot search {override.input_line}: {error}") from error
