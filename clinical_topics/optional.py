"""Check for optional packages. A model that needs a missing one raises early, with no fallback."""

from importlib.util import find_spec

from clinical_topics.errors import InputError

_INSTALL_INSTRUCTIONS = {
    "gensim": "It has no PyPI build for Python 3.14 or later. In a conda environment with Python 3.14, run: "
    "conda install --channel conda-forge gensim",
    "bertopic": "On Python 3.15, its dependency hdbscan needs a C compiler. With one, or on Python 3.14, "
    "run: pip install bertopic",
}


class MissingPackageError(InputError):
    """A requested model or back end needs a package that is not installed."""


def require_package(package: str, required_by: str) -> None:
    """Raise `MissingPackageError` with the install command unless `package` can be imported."""
    if find_spec(package) is None:
        raise MissingPackageError(
            f"{required_by} needs the package {package}, which is not installed. "
            f"{_INSTALL_INSTRUCTIONS[package]}"
        )
