"""Constructor arguments: validating those that users write, and capturing them for checkpoints."""

import inspect
import numbers
import re
from collections.abc import Callable, Mapping, MutableSequence
from contextlib import suppress
from functools import wraps
from pathlib import PurePath
from types import UnionType
from typing import Any, get_args

from denoise.errors import DenoiseError

# The accepted types of each annotation, and its name in a message. Other annotations are not checked.
PLAIN_TYPES: dict[type, tuple[Any, str]] = {
    bool: (numbers.Integral, "true or false"),
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    type(None): (type(None), "null"),
}
UNEXPECTED_ARGUMENT = re.compile(r"got (an unexpected|multiple values for) keyword argument '(\w+)'")


def construct_checked(cls: type, settings: Mapping[str, Any], owner: str) -> Any:
    """`cls(**settings)`, with a message about `owner` for one that is unknown, missing or of a wrong type."""
    parameters = _collect_parameters(cls)
    settings = {
        name: _check_type(parameters[name], value, owner) if name in parameters else value
        for name, value in settings.items()
    }
    known = f"Its settings are {', '.join(parameters)}."
    try:
        inspect.signature(cls).bind(**settings)
    except TypeError as error:
        raise DenoiseError(f"{owner} does not fit its settings: {error}. {known}") from error
    try:
        return cls(**settings)
    except TypeError as error:  # a setting that was passed on, in `**`, to a base class that refuses it
        unexpected = UNEXPECTED_ARGUMENT.search(str(error))
        if unexpected and unexpected[2] in settings:
            raise DenoiseError(f"{owner} does not take the setting `{unexpected[2]}`. {known}") from error
        raise


def _collect_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """The named parameters of `cls`, and of the base classes to which it passes the others on."""
    found: dict[str, inspect.Parameter] = {}
    for base in (base for base in cls.__mro__ if "__init__" in vars(base)):
        _, *own = inspect.signature(vars(base)["__init__"]).parameters.values()
        named = [each for each in own if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        # Python does not enforce the annotations of users' own classes, so neither does this.
        is_built_in = base.__module__.startswith("denoise.")
        for each in named:
            found.setdefault(each.name, each if is_built_in else each.replace(annotation=each.empty))
        if not any(each.kind is each.VAR_KEYWORD for each in own):
            break
    return found


def _check_type(parameter: inspect.Parameter, value: object, owner: str) -> object:
    annotation = parameter.annotation
    options = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if not all(option in PLAIN_TYPES for option in options):
        return value
    types, names = zip(*(PLAIN_TYPES[option] for option in options), strict=True)
    if isinstance(value, types):
        return value
    if int in options and isinstance(value, float) and value.is_integer():  # such as 1e5
        return int(value)
    raise DenoiseError(f"{owner} has `{parameter.name}` = {value!r}; it must be {' or '.join(names)}.")


def capture_arguments(cls: Any, receive: Callable[[Any, dict[str, Any]], None]) -> None:
    """Call `receive(instance, arguments)` after each construction of exactly `cls`.

    `arguments` holds the caller's arguments by name, and the scalar defaults of the others. With its defaults
    stored, a checkpoint still opens after a release changes them. Lightning's own collection also includes
    what a subclass passes to its base class, which the subclass's constructor does not accept back.
    """
    initialize = cls.__init__
    signature = inspect.signature(initialize)

    @wraps(initialize)
    def initialize_and_report(instance: Any, /, *args: Any, **kwargs: Any) -> None:
        initialize(instance, *args, **kwargs)
        if type(instance) is not cls:
            return
        given = signature.bind(instance, *args, **kwargs).arguments
        arguments: dict[str, Any] = {}
        for name, parameter in list(signature.parameters.items())[1:]:
            if parameter.kind is parameter.VAR_KEYWORD:
                arguments |= given.get(name, {})
            elif name in given or isinstance(parameter.default, bool | int | float | str):
                arguments[name] = given.get(name, parameter.default)
        receive(instance, arguments)

    cls.__init__ = initialize_and_report


def select_plain_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return copies of the arguments that `torch.load(weights_only=True)` can restore.

    A registered module becomes its spec, a path a string, and a NumPy scalar a Python one.
    """
    plain = {}
    for name, value in arguments.items():
        with suppress(TypeError):
            plain[name] = _convert_to_plain(value)
    return plain


def _convert_to_plain(value: Any) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if isinstance(value, str | PurePath):
        return str(value)
    if isinstance(value, Mapping):
        return {_convert_to_plain(key): _convert_to_plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_convert_to_plain, value))
    if isinstance(value, MutableSequence):
        return list(map(_convert_to_plain, value))
    if isinstance(spec := getattr(value, "spec", None), dict):
        return _convert_to_plain(spec)
    raise TypeError(f"A {type(value).__name__} is not a plain value.")
