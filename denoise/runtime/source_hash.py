"""A hash of the source code that a cached result depends on."""

import hashlib
import re
from functools import cache
from pathlib import Path

PACKAGE_PARENT = Path(__file__).parents[2]
IMPORT_STATEMENT = re.compile(r"^\s*from (denoise[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def hash_source(*modules: str) -> str:
    """Return a SHA-256 of these denoise modules and of all those that they import, directly or not."""
    digest = hashlib.sha256()
    for module in find_dependencies(*modules):
        digest.update(_read_module(module).encode())
    return digest.hexdigest()


def find_dependencies(*modules: str) -> list[str]:
    """Return the sorted names of `modules` and their transitive imports, limited to modules of denoise."""
    found, pending = set(), list(modules)
    while pending:
        module = pending.pop()
        if module not in found and (source := _read_module(module)):
            found.add(module)
            for parent, names in IMPORT_STATEMENT.findall(source):
                for name in re.findall(r"\w+", names):
                    pending.append(f"{parent}.{name}" if _read_module(f"{parent}.{name}") else parent)
    return sorted(found)


@cache
def _read_module(module: str) -> str:
    """Return the source of a module or subpackage of denoise; empty for any other name."""
    base = PACKAGE_PARENT.joinpath(*module.split("."))
    path = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
    return path.read_text(encoding="utf-8") if module.startswith("denoise.") and path.is_file() else ""
