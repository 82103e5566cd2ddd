"""Hashes of third-party objects and their code, so that a study never reuses the results of edited code."""

import hashlib
import pickle
import sys
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from clinical_topics.errors import InputError

# A study hashes this package separately.
_UNHASHED_PACKAGES = sys.stdlib_module_names | {"clinical_topics"}


def hash_object(value: Any) -> str:
    """Return a SHA-256 of the state of `value` and of the classes and functions that it refers to."""
    digest = hashlib.sha256()
    try:
        _FingerprintPickler(SimpleNamespace(write=digest.update)).dump(value)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            "A model refers to an object that cannot be pickled, such as an open file or connection, so it "
            "cannot be sent to workers or cached. Create that object inside the function that uses it."
        ) from error
    return digest.hexdigest()


class _FingerprintPickler(pickle.Pickler):
    """Replaces code by its content, where pickle would write only its name. The output is never loaded."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=4)
        self._visited_ids: set[int] = set()

    def persistent_id(self, value: Any) -> Any:
        # Copy immutable values, because pickle encodes shared and equal ones differently.
        if type(value) is str:
            return value.encode(errors="surrogatepass")
        if type(value) is tuple:
            return ["tuple", *value]
        if isinstance(value, type | FunctionType):
            return self._describe_definition(value)
        if isinstance(value, ModuleType):
            return value.__name__, _hash_package(value.__name__)
        if isinstance(value, CodeType):
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, property):
            return [value.fget]
        if hasattr(type(value), "get_fingerprint"):
            return value.get_fingerprint()
        return [value.__wrapped__] if hasattr(value, "__wrapped__") else None

    def _describe_definition(self, definition: Any) -> list[Any]:
        module = definition.__module__ or "builtins"
        description = [module, definition.__qualname__]
        if id(definition) in self._visited_ids:
            return description
        self._visited_ids.add(id(definition))
        description.append(_hash_package(module))
        if _is_installed(module) and "<locals>" not in definition.__qualname__:
            return description
        if isinstance(definition, type):
            members = sorted(item for item in vars(definition).items() if _is_user_defined(*item))
            return [*description, definition.__bases__, members]
        names = _list_global_names(definition.__code__) & definition.__globals__.keys()
        global_values = [definition.__globals__[name] for name in sorted(names)]
        closure_values = [cell.cell_contents for cell in definition.__closure__ or ()]
        defaults = [definition.__defaults__, definition.__kwdefaults__]
        return [*description, definition.__code__, defaults, global_values, closure_values]


def _is_user_defined(name: str, member: Any) -> bool:
    """Return False for the class attributes that the interpreter adds."""
    is_special_method = isinstance(member, FunctionType) and not name.startswith("__annotate")
    return is_special_method or not name.startswith(("__", "_abc_"))


def _list_global_names(code: CodeType) -> set[str]:
    nested_code = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_list_global_names, nested_code))


def _list_package_paths(module: str) -> tuple[Path, ...]:
    """Return the paths of the top-level package of `module`. A script or notebook has none."""
    name = module.partition(".")[0]
    if name in _UNHASHED_PACKAGES or name == "__main__" or name not in sys.modules:
        return ()
    attributes = vars(sys.modules[name])
    return tuple(Path(path) for path in attributes.get("__path__") or [attributes.get("__file__")] if path)


def _is_installed(module: str) -> bool:
    if module.partition(".")[0] in _UNHASHED_PACKAGES:
        return True
    return any(any(path.parent.glob("*.dist-info")) for path in _list_package_paths(module))


def _hash_package(module: str) -> str:
    """Hash the source of the package of `module`. Only installed packages are assumed not to change."""
    hash_sources = _hash_installed_sources if _is_installed(module) else _hash_sources
    return hash_sources(_list_package_paths(module))


def _hash_sources(paths: tuple[Path, ...]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for file in [path] if path.is_file() else sorted(path.rglob("*.py")):
            digest.update(file.read_bytes())
    return digest.hexdigest()


_hash_installed_sources = cache(_hash_sources)
