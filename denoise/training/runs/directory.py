"""A run directory: what it holds, and when it may be resumed or extended."""

import json
import math
import secrets
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from denoise.errors import DenoiseError
from denoise.runtime.files import copy_file, write_text
from denoise.training.migration import FORMAT_VERSION, migrate_config, migrate_record
from denoise.training.runs.settings import flatten_settings, hash_default_configs

RESULT_FILES = ("config.yaml", "model.ckpt", "report.html", "metrics.json")
RESTORE_ADVICE = "Restore it from a copy, or choose another `run_dir`. The run's checkpoints load without it."
MAX_LISTED_CHANGES = 4


@dataclass(frozen=True)
class RunDirectory:
    """A run is finished once `metrics.json` exists, which is written last."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def is_finished(self) -> bool:
        return (self / "metrics.json").exists()

    @property
    def has_trained(self) -> bool:
        """Whether the last stage has finished an epoch. Until then, other settings may replace the run."""
        return self.is_finished or (self / "last.ckpt").exists()

    def read_metrics(self) -> dict[str, float]:
        advice = "Delete it and repeat the run's command, which recomputes it from last.ckpt."
        return self._read_mapping("metrics.json", json.loads, "train/steps", advice)

    def read_config(self) -> dict[str, Any]:
        def parse_yaml(text: str) -> Any:
            return OmegaConf.to_container(OmegaConf.create(text))

        return migrate_config(self._read_mapping("config.yaml", parse_yaml, "trainer", RESTORE_ADVICE))

    def read_record(self) -> dict[str, Any]:
        """Return the identity and budget that the run was last opened with, and the data's description."""
        record = self._read_mapping("run.json", json.loads, "identity", RESTORE_ADVICE)
        if record["version"] > FORMAT_VERSION:
            raise DenoiseError(f"{self.path} was written by a newer release. Upgrade denoise.")
        return migrate_record(record)

    def open(self, config: Mapping[str, Any], record: Mapping[str, Any]) -> None:
        """Start, resume or extend the run. A finished one is not changed unless its budget has grown."""
        origin = {"id": secrets.token_hex(6), "defaults": hash_default_configs(), "changed_on_the_way": False}
        if not (self / "run.json").exists():
            if existing := [
                name for name in (*RESULT_FILES, "last.ckpt", "scratch") if (self / name).exists()
            ]:
                raise DenoiseError(
                    f"{self / existing[0]} is not from a denoise run. Choose another `run_dir`."
                )
        elif self.has_trained:
            stored = self.read_record()
            self._require_same_run(stored, record)
            if self.is_finished and stored["budget"] == record["budget"]:
                return
            self._require_valid_checkpoint()
            if self.is_finished:
                self._archive_results()
            changed = stored["changed_on_the_way"] or stored["cache_key"] != record["cache_key"]
            origin = {"id": stored["id"], "defaults": stored["defaults"], "changed_on_the_way": changed}
        elif (stored := self.read_record())["identity"] == record["identity"]:
            origin |= {"id": stored["id"], "defaults": stored["defaults"]}
        else:
            for stage in stored["identity"]["stages"]:
                (self / f"{stage}.ckpt").unlink(missing_ok=True)
            self.delete_scratch()
        write_text(self / "run.json", json.dumps({"version": FORMAT_VERSION, **origin, **record}, indent=2))
        write_text(self / "config.yaml", OmegaConf.to_yaml(dict(config)))

    def mark_finished(self, metrics: Mapping[str, float]) -> None:
        self.delete_scratch()
        write_text(self / "metrics.json", json.dumps(metrics, indent=2) + "\n")

    def delete_scratch(self) -> None:
        shutil.rmtree(self / "scratch", ignore_errors=True)

    def _read_mapping(
        self, name: str, parse: Callable[[str], Any], required_key: str, advice: str
    ) -> dict[str, Any]:
        message = f"{self / name} is missing, empty or damaged. {advice}"
        try:
            content = parse((self / name).read_text(encoding="utf-8"))
        except (FileNotFoundError, ValueError, yaml.YAMLError) as error:
            raise DenoiseError(message) from error
        if not isinstance(content, dict) or required_key not in content:
            raise DenoiseError(message)
        return content

    def _require_same_run(self, stored: Mapping[str, Any], requested: Mapping[str, Any]) -> None:
        before, after = flatten_settings(stored["identity"]), flatten_settings(requested["identity"])
        changes = [
            f"{key.removeprefix('stages.')} ({before.get(key)} then, {after.get(key)} now)"
            for key in sorted(before.keys() | after.keys())
            if before.get(key) != after.get(key)
        ]
        changes += [
            f"trainer.{key} ({limit} then, {requested['budget'][key]} now; it can only grow)"
            for key, limit in stored["budget"].items()
            if _parse_limit(requested["budget"][key]) < _parse_limit(limit)
        ]
        if changes:
            raise DenoiseError(
                f"{self.path} holds another run, which differs in {'; '.join(changes[:MAX_LISTED_CHANGES])}. "
                "Choose another `run_dir`, or repeat the settings in its config.yaml."
            )

    def _require_valid_checkpoint(self) -> None:
        from denoise.training.checkpoint_file import is_valid_checkpoint  # late, as it imports torch

        last_path = self / "last.ckpt"
        if last_path.exists() and not is_valid_checkpoint(last_path, resumable=True):
            raise DenoiseError(
                f"{last_path} is damaged, so training cannot resume from it. Restore it from a copy, or "
                "delete it and repeat the command to train again from the first epoch."
            )

    def _archive_results(self) -> None:
        archive = self / f"after-{int(self.read_metrics()['train/steps'])}-steps"
        for name in RESULT_FILES:
            if (self / name).exists():
                copy_file(self / name, archive / name)
        (self / "metrics.json").unlink()


def _parse_limit(limit: int) -> float:
    return math.inf if limit < 0 else limit
