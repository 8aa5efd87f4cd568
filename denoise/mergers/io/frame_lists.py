"""Reading lists of strain files: Virgo's frame file lists (`.ffl`) and LAL's caches (`.lcf`, `.cache`)."""

import os
import re
from pathlib import Path
from urllib.parse import unquote

from denoise.mergers.io.channels import UnusableFileError, open_text

SUFFIXES = (".ffl", ".lcf", ".cache")
NUMBER = r"\s+(?:[-+]?\d[\d.e+]*|-)"
ENTRY_PATTERNS = (
    re.compile(rf"(.+?)(?:{NUMBER}){{2,4}}"),  # FFL: path, start, duration, and the times of two events
    re.compile(rf"\S+\s+\S+(?:{NUMBER}){{2}}\s+(.+)"),  # LAL: observatory, description, start, duration, URL
    re.compile(r"(.+)"),  # a path alone
)
LOCAL_URL = re.compile(r"file:(?://(?:localhost)?)?(?=/)")


def is_frame_list(path: Path) -> bool:
    """Return whether the suffix of `path` is that of a list of files."""
    return path.name.lower().removesuffix(".gz").endswith(SUFFIXES)


def read_frame_list(path: Path) -> list[Path]:
    """Return the files that the list at `path` names. They may be further lists, and may not exist.

    A relative path starts at the list's directory or, if it does not exist there, at the working directory.
    """
    with open_text(path) as file:
        lines = [(number, line.strip()) for number, line in enumerate(file, 1)]
    paths = []
    for number, line in lines:
        if not line or line.startswith("#"):
            continue
        entry = next(match[1] for pattern in ENTRY_PATTERNS if (match := pattern.fullmatch(line)))
        if url := LOCAL_URL.match(entry):
            # Some writers percent-encode the path, and others do not.
            entry = entry[url.end() :]
            entry = entry if os.path.lexists(entry) else unquote(entry, errors="surrogateescape")
        elif "://" in entry:
            raise UnusableFileError(
                f"names {entry} in line {number}, which is not a local file. Download the files and list "
                "their paths, or ask gw_data_find for `--url-type file`."
            )
        is_from_working_directory = os.path.lexists(entry) and not os.path.lexists(path.parent / entry)
        paths.append(Path(entry) if is_from_working_directory else path.parent / entry)
    if not paths:
        raise UnusableFileError("lists no files.")
    return paths
