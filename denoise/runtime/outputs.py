"""Replacing the output files of a command together, and only where no data of the user is lost."""

import logging
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from denoise.errors import DenoiseError
from denoise.runtime.files import check_destinations, sync_file, translate_write_errors
from denoise.runtime.locks import lock_temporary_directory
from denoise.runtime.manifest import (
    ResultKind,
    append_manifest,
    compute_checksum,
    is_legacy_report,
    read_manifest,
)

log = logging.getLogger(__name__)

REMEDY = "Move or delete the file, or choose another output path."


@dataclass(frozen=True)
class OutputSet:
    """An HTML report and the files in its directory that a command writes with it.

    An existing file is replaced only if the user named it, or if it matches its checksum in the manifest of
    the existing report. Other files in the directory are never touched.
    """

    kind: ResultKind
    report: Path
    names: Sequence[str]
    """The other files that the command expects to write."""
    optional_patterns: Sequence[str] = ()
    """Glob patterns of files that only some results have. Those of the previous result are deleted."""
    named_by_user: Sequence[str] = ()
    """Files that the user gave as the output path. They are replaced whatever their content."""
    backs_up_legacy_result: bool = True
    """Whether a result of 0.1 or 0.2, which has no checksums, is moved to a subdirectory or is an error."""

    @property
    def directory(self) -> Path:
        return self.report.parent

    def check(self, inputs: Iterable[Path] = ()) -> None:
        """Raise `DenoiseError` if the files cannot be written, or would replace `inputs` or a user's file."""
        names = [*self.names, self.report.name]
        check_destinations([self.directory / name for name in names], inputs)
        self._check_ownership(names)

    def find_previous_files(self) -> list[Path]:
        """Return the files of the previous result in the directory, whether or not they were modified."""
        names = self._find_legacy_names() or self._read_checksums()
        return [self.directory / name for name in names]

    @contextmanager
    def replace(self) -> Iterator[Path]:
        """Yield an empty staging directory, whose files replace the previous result after the block.

        The block writes the report and the other files there, under their final names. If it raises an
        exception, or the files cannot be installed, the previous result stays as it was. Commands that
        write the same report take turns.
        """
        workspace = self.directory / f".staging-{self.report.name}"
        staging, backup = workspace / "new", workspace / "previous"
        try:
            with translate_write_errors(self.report), lock_temporary_directory(workspace):
                _delete_trees(staging, backup)  # of a killed process
                try:
                    staging.mkdir()
                    yield staging
                    self._commit(staging, backup)
                    _delete_trees(backup)
                finally:
                    _delete_trees(staging)
        except DenoiseError as error:
            # The writers in the block know only the staging paths.
            error.args = (str(error).replace(str(staging), str(self.directory)),)
            raise

    def _commit(self, staging: Path, backup: Path) -> None:
        names = sorted(path.name for path in staging.iterdir() if path.name != self.report.name)
        previous = {name: checksum for name, checksum in self._read_checksums().items() if name not in names}
        previous.pop(self.report.name, None)
        obsolete = [
            name
            for name, checksum in previous.items()
            if self._is_optional(name) and compute_checksum(self.directory / name) == checksum
        ]
        checksums = {name: previous[name] for name in previous if name not in obsolete}
        append_manifest(
            staging / self.report.name,
            self.kind,
            checksums | {name: compute_checksum(staging / name) for name in names},
        )
        for path in staging.iterdir():
            sync_file(path)
        self._check_ownership([*names, self.report.name])

        legacy_names = self._find_legacy_names()
        if legacy_names:
            backup = self.directory / f"previous-{self.kind}-{secrets.token_hex(4)}"
        # All previous files leave before a new one arrives, and the report leaves last and arrives first.
        # So even a killed process leaves files of one result only, beside the manifest that lists them.
        outgoing = [*sorted({*names, *obsolete, *legacy_names} - {self.report.name}), self.report.name]
        moves = [(self.directory / name, backup / name) for name in outgoing]
        moves = [move for move in moves if os.path.lexists(move[0])]
        moves += [(staging / name, self.directory / name) for name in (self.report.name, *names)]
        backup.mkdir()
        try:
            _rename_all(moves)
        finally:
            if not any(backup.iterdir()):
                backup.rmdir()
        if legacy_names:
            log.warning("Moved the previous %s, from denoise 0.1 or 0.2, to %s.", self.kind, backup)

    def _check_ownership(self, names: Iterable[str]) -> None:
        checksums, legacy_names = self._read_checksums(), self._find_legacy_names()
        for name in names:
            path = self.directory / name
            if not os.path.lexists(path) or (path.is_file() and name in (*self.named_by_user, *legacy_names)):
                continue
            if name in checksums:
                if compute_checksum(path) != checksums[name]:
                    problem = f"{path} was modified after denoise wrote it, and the changes would be lost."
                    raise DenoiseError(f"{problem} {REMEDY}")
            elif not is_legacy_report(path, self.kind):
                raise DenoiseError(f"{self._describe_unlisted_file(path)} {REMEDY}")

    def _describe_unlisted_file(self, path: Path) -> str:
        if not os.path.lexists(self.report):
            return (
                f"{path} would be lost. It has no report of denoise beside it ({self.report.name}), so it "
                f"is not from an earlier {self.kind} that denoise can verify."
            )
        if is_legacy_report(self.report, self.kind):
            return (
                f"{path} would be lost. The report {self.report.name} is from denoise 0.1 or 0.2 and has no "
                "checksums, so it cannot show that denoise wrote the file."
            )
        if path == self.report and (manifest := read_manifest(path)):
            return (
                f"{path} would be lost. It is from an earlier {manifest.kind}, "
                f"not from an earlier {self.kind}."
            )
        return (
            f"The output would replace {path}, which denoise did not write as part of this result: the file "
            f"is not from an earlier {self.kind}, and would be lost."
        )

    def _read_checksums(self) -> Mapping[str, str]:
        """Return the checksums of the previous result's files that still exist, by name."""
        manifest = read_manifest(self.report)
        if manifest is None or manifest.kind != self.kind:
            return {}
        return {
            name: checksum
            for name, checksum in manifest.checksums.items()
            if Path(name).name == name and (self.directory / name).is_file()
        }

    def _find_legacy_names(self) -> list[str]:
        """Return the files of a previous result without a manifest, if it is to be backed up."""
        if not (self.backs_up_legacy_result and is_legacy_report(self.report, self.kind)):
            return []
        return [
            path.name
            for path in self.directory.iterdir()
            if path.is_file()
            and (path.name in (self.report.name, *self.names) or self._is_optional(path.name))
        ]

    def _is_optional(self, name: str) -> bool:
        return any(fnmatchcase(name, pattern) for pattern in self.optional_patterns)


def _rename_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Rename each source to its destination, which does not exist. On any exception, undo all renames."""
    started = []
    try:
        for source, destination in moves:
            started.append((source, destination))
            source.rename(destination)
    except BaseException:
        for source, destination in reversed(started):
            if not os.path.lexists(source):
                destination.rename(source)
        raise


def _delete_trees(*directories: Path) -> None:
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)
