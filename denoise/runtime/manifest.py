"""The manifest: checksums of a command's output files, in a comment at the end of its HTML report."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

ResultKind = Literal["cleaning", "evaluation", "recovery", "scan"]

COMMENT_START, COMMENT_END = b"\n<!-- denoise-manifest ", b" -->\n"
LEGACY_SIGNATURES = (
    b'<meta name="generator" content="denoise">',
    b"  .lead { background: #eef3fb; border-left: 4px solid #3568b8; padding: .7rem 1rem;",
)
"""In the `<head>` of a report of release 0.2 and of 0.1, neither of which wrote a manifest."""
LEGACY_TITLES: dict[ResultKind, tuple[bytes, ...]] = {
    "cleaning": (b"Cleaning of ",),
    "evaluation": (b"Evaluation of ",),
    "recovery": (b"Merger at GPS ", b"No merger at GPS "),
    "scan": (b"Scan from GPS ",),
}
"""How the titles of those reports begin."""


@dataclass(frozen=True)
class Manifest:
    """What a report records about the files that were written with it."""

    kind: ResultKind
    checksums: Mapping[str, str]
    """SHA-256 by file name, the report's own included."""


def compute_checksum(path: Path) -> str | None:
    """Return the SHA-256 of `path` in hexadecimal, or None if it is not a readable regular file."""
    if not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def append_manifest(report: Path, kind: ResultKind, checksums: Mapping[str, str | None]) -> None:
    """Append to `report` its own checksum, and the `checksums` of the other files by name."""
    record = {"kind": kind, "report": compute_checksum(report), "files": checksums}
    with report.open("ab") as file:
        file.write(_format_comment(record))


def read_manifest(report: Path) -> Manifest | None:
    """Return the manifest in `report`, or None if the file is missing or has no valid manifest."""
    content = _read_report(report)
    page, _, comment = content.rpartition(COMMENT_START)
    try:
        record = json.loads(comment.partition(b"-->")[0])
        is_unmodified = (
            hashlib.sha256(page).hexdigest() == record["report"] and page + _format_comment(record) == content
        )
        own_checksum = hashlib.sha256(content if is_unmodified else b"").hexdigest()
        return Manifest(record["kind"], {**record["files"], report.name: own_checksum})
    except ValueError, LookupError, TypeError:
        return None


def is_legacy_report(path: Path, kind: ResultKind) -> bool:
    """Return whether `path` is a report of that `kind` without a manifest, as 0.1 and 0.2 wrote them."""
    content = _read_report(path)
    head = content.partition(b"</head>")[0]
    return (
        head.startswith(b"<!doctype html>")
        and COMMENT_START.strip() not in content
        and any(signature in head for signature in LEGACY_SIGNATURES)
        and any(b"<title>" + title in head for title in LEGACY_TITLES[kind])
    )


def _format_comment(record: Mapping[str, object]) -> bytes:
    # With ">" escaped, no file name can end the comment.
    return COMMENT_START + json.dumps(record).replace(">", r"\u003e").encode() + COMMENT_END


def _read_report(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""
