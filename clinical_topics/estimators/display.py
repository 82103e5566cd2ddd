"""Short descriptions of estimators. Word lists can contain names, so only their length is shown."""

import inspect
from collections.abc import Collection
from numbers import Number
from os import PathLike
from typing import Any

from clinical_topics.text import Tokenizer

_MAX_DISPLAYED_ITEMS = 10


def get_parameter_defaults(cls: type) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}


def format_value(value: Any) -> str:
    """Format a parameter value, or an estimator with its non-default parameters."""
    if isinstance(value, str | PathLike):
        return repr(str(value))
    if value is None or isinstance(value, Number):
        return str(value)
    if inspect.isclass(value) or inspect.isroutine(value):
        return value.__name__
    if hasattr(value, "get_params"):
        return _format_constructor(value, value.get_params(deep=False))
    if isinstance(value, Tokenizer):
        return _format_constructor(value, vars(value))
    if isinstance(value, list | tuple) and len(value) <= _MAX_DISPLAYED_ITEMS and not _is_word_list(value):
        items = ", ".join(map(format_value, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, Collection):
        return f"<{type(value).__name__} of {len(value):,}>"
    return f"<{type(value).__name__}>"


def _is_word_list(values: Collection) -> bool:
    return bool(values) and all(isinstance(value, str) for value in values)


def _format_constructor(instance: Any, parameters: dict[str, Any]) -> str:
    arguments = [
        f"{name}={format_value(parameters[name])}"
        for name, default in get_parameter_defaults(type(instance)).items()
        if name in parameters and format_value(parameters[name]) != format_value(default)
    ]
    return f"{type(instance).__name__}({', '.join(arguments)})"
