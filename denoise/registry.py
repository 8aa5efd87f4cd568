"""The table of module kinds, through which configs and checkpoints name code without importing it."""

import copy
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from denoise.errors import DenoiseError
from denoise.runtime.arguments import capture_arguments, construct_checked, select_plain_arguments
from denoise.runtime.cache import hash_json

Spec = dict[str, Any]
"""`{"kind": name, **arguments}`, of plain types only."""

_KINDS: dict[str, type] = {}
_LOADERS: list[Callable[[], object]] = []


def register[ModuleClass: type](kind: str) -> Callable[[ModuleClass], ModuleClass]:
    """Return a class decorator that makes an `nn.Module` available to configs and checkpoints as `kind`.

    An instance whose arguments are plain values or registered modules gets them as its `spec` attribute.
    """

    def set_spec(module: Any, arguments: dict[str, Any]) -> None:
        plain = select_plain_arguments(arguments)
        if plain.keys() == arguments.keys():
            module.spec = {"kind": kind} | plain

    def register_class(cls: ModuleClass) -> ModuleClass:
        registered = _KINDS.get(kind, cls)
        if _identify_class(registered) != _identify_class(cls):
            raise DenoiseError(
                f"The kind {kind!r} already belongs to {registered.__module__}. Pick another name."
            )
        _KINDS[kind] = cls
        capture_arguments(cls, set_spec)
        return cls

    return register_class


def _identify_class(cls: type) -> tuple[object, str]:
    """Return a key that is the same for a class whose file was imported again under another name."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file).resolve() if file else cls.__module__, cls.__qualname__


def register_lazily(*loaders: Callable[[], object]) -> None:
    """Name functions that register more kinds. They are called in turn while a kind is unknown."""
    _LOADERS.extend(loaders)


def is_registered(kind: object) -> bool:
    if not isinstance(kind, str):
        return False
    for load in _LOADERS:
        if kind not in _KINDS:
            load()
    return kind in _KINDS


def get_class(kind: str) -> type:
    if not is_registered(kind):
        raise DenoiseError(
            f"Unknown model kind {kind!r}; known kinds are {', '.join(sorted(_KINDS))}. If it is your own, "
            "name the file that registers it: `--plugin FILE.py`, or `plugins=[FILE.py]` in training."
        )
    return _KINDS[kind]


def build(spec: Spec) -> Any:
    """Construct the module that `spec` describes."""
    arguments = copy.deepcopy(spec)
    if "kind" not in arguments:
        raise DenoiseError(f"The settings {spec} name no `kind` of module. Add one.")
    kind = arguments.pop("kind")
    return construct_checked(get_class(kind), arguments, f"The model kind {kind!r}")


def build_if_spec(module_or_spec: Any) -> Any:
    """Return a module as it is, and construct the one that a spec describes."""
    return build(dict(module_or_spec)) if isinstance(module_or_spec, Mapping) else module_or_spec


def load_plugins(files: Iterable[str | Path]) -> None:
    """Import users' Python files, once each, so that their `register` calls take effect.

    `my_models.py` becomes the module `my_models`, wherever it lies, unless another module has that name.
    """
    for path in (Path(file).expanduser() for file in files):
        if not path.is_file() or path.suffix != ".py":
            raise DenoiseError(f"The plugin {path} is not a Python file. Check the path.")
        path = path.resolve()
        # Run directories of release 0.1 may name a plugin's classes by the second of these.
        names = [
            name for name in (path.stem, f"denoise_plugin_{path.stem}") if _is_name_available(name, path)
        ]
        names = names or [f"denoise_plugin_{hash_json(str(path))}"]
        module = sys.modules.get(names[0]) or _import_file(path, names[0])
        sys.modules.update(dict.fromkeys(names, module))


def _is_name_available(name: str, path: Path) -> bool:
    """Whether `import name` finds nothing, or else the file at `path`."""
    if not name.isidentifier():
        return False
    if name in sys.modules:
        origin = getattr(sys.modules[name], "__file__", None)
    elif spec := importlib.util.find_spec(name):
        origin = spec.origin
    else:
        return True
    return origin is not None and Path(origin).resolve() == path


def _import_file(path: Path, name: str) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]  # as `import` does, so that a corrected file is run again
        raise
    return module
