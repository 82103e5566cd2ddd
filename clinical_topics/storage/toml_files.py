"""Read a user's TOML file."""

import tomllib
from importlib.resources.abc import Traversable
from typing import Any

from clinical_topics.errors import InputError

_MAX_DEPTH = 20


def read_toml(path: Traversable) -> dict[str, Any]:
    """Parse a UTF-8 TOML file. Every failure is an InputError that names `path` and the cause."""
    depth_error = InputError(
        f"{path} nests arrays or tables more than {_MAX_DEPTH} levels deep, which no setting does. "
        "Check its brackets and dotted keys."
    )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    except RecursionError:
        raise depth_error from None
    if _is_deeper_than(table, _MAX_DEPTH):  # Validating or printing it would overflow the stack instead.
        raise depth_error
    return table


def _is_deeper_than(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_is_deeper_than(child, max_depth - 1) for child in children)
