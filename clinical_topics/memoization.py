"""Memoization of pure functions within a scope, which is one fit or all the models of one split.

Keys are computed from the arguments, so a result does not depend on which other models were fitted. Outside a
scope nothing is cached.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

import numpy as np
from scipy import sparse


class MemoCache:
    """The results of each memoized function, least recently used first. It is empty after pickling."""

    def __init__(self) -> None:
        self.results: dict[Callable, dict[Hashable, Any]] = {}
        self._scope_id: Hashable = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return MemoCache, ()

    def set_scope(self, scope_id: Hashable) -> None:
        """Discard the results if `scope_id` differs from that of the previous call."""
        if scope_id != self._scope_id:
            self.results.clear()
        self._scope_id = scope_id


_active_cache: ContextVar[MemoCache | None] = ContextVar("active_cache", default=None)


@contextmanager
def open_memo_scope(cache: MemoCache | None = None) -> Iterator[None]:
    """Store the results of memoized functions in `cache`, or else in the enclosing scope's or a new one."""
    token = _active_cache.set(cache or _active_cache.get() or MemoCache())
    try:
        yield
    finally:
        _active_cache.reset(token)


def memoize[**P, R](
    max_entries: int, key: Callable[..., Any] | None = None
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Cache a function's last `max_entries` results in the scope. Callers receive copies, free to modify.

    `key` maps the arguments to the values that determine the result, or to None to bypass the cache. By
    default they all do.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def call_memoized(*args: P.args, **kwargs: P.kwargs) -> R:
            if (cache := _active_cache.get()) is None:
                return function(*args, **kwargs)
            if (values := key(*args, **kwargs) if key else (args, kwargs)) is None:
                return function(*args, **kwargs)
            results = cache.results.setdefault(function, {})
            entry = _make_key(values)
            results[entry] = results.pop(entry) if entry in results else function(*args, **kwargs)
            if len(results) > max_entries:
                del results[next(iter(results))]
            return deepcopy(results[entry])

        return call_memoized

    return decorate


@dataclass(frozen=True, repr=False)
class IdentityKey:
    """Compares `value` by identity. It holds a reference, so that no other object can reuse the id."""

    value: Any = field(compare=False)
    value_id: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "value_id", id(self.value))


def _make_key(value: Any) -> Any:
    """Return a key that is equal only for values of equal content, or of equal `get_memo_key()`."""
    if isinstance(value, str | type):
        return value
    if hasattr(value, "get_memo_key"):
        return type(value), _make_key(value.get_memo_key())
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).digest()
    if isinstance(value, sparse.csr_array):
        return _make_key((value.shape, value.indptr, value.indices, value.data))
    if isinstance(value, Hashable) and not isinstance(value, tuple):
        return type(value), value  # The type distinguishes True from 1.
    if isinstance(value, Iterable):
        return type(value), *map(_make_key, value.items() if isinstance(value, Mapping) else value)
    return IdentityKey(value)
