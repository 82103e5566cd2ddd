"""Parameter validation. Each `require_*` function raises an InputError that names the parameter and value."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from clinical_topics.errors import InputError


def is_integer(value: object, minimum: int = 1) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum


def require_parameter(is_valid: bool, model: Any, parameter: str, expected: str) -> None:
    if not is_valid:
        raise InputError(f"{model.name}: {parameter} must be {expected}, not {getattr(model, parameter)!r}.")


def require_integer(model: Any, *parameters: str, minimum: int = 1, optional: bool = False) -> None:
    for parameter in parameters:
        value = getattr(model, parameter)
        is_valid = is_integer(value, minimum) or (optional and value is None)
        require_parameter(is_valid, model, parameter, f"an integer of at least {minimum}")


def require_positive(model: Any, parameter: str) -> None:
    value = getattr(model, parameter)
    is_valid = isinstance(value, Real) and 0 < float(value) < math.inf
    require_parameter(is_valid, model, parameter, "a positive number")


def require_boolean(model: Any, *parameters: str) -> None:
    for parameter in parameters:
        is_valid = isinstance(getattr(model, parameter), bool | np.bool_)
        require_parameter(is_valid, model, parameter, "true or false")
