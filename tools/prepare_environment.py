"""Create or repair a virtual environment that holds this checkout and the versions in constraints.txt.

    python3 tools/prepare_environment.py DIRECTORY [EXTRA ...]

The Makefile runs it before every target. It does nothing if nothing has changed since its last success.
"""

import hashlib
import json
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MIN_PYTHON = (3, 14)
# hdbscan has no wheel for Python 3.15, and bertopic depends on it. Three models need them.
COMPILED_DEPENDENCIES = ("bertopic", "hdbscan")
STATE_FILE = "prepared.json"
METADATA_PATTERN = "lib/python*/site-packages/*.dist-info"


def is_usable(directory: Path) -> bool:
    """Return whether the environment's pip runs, belongs to `directory`, and has a supported Python."""
    try:
        output = subprocess.run([directory / "bin/pip", "--version"], capture_output=True, text=True).stdout
    except OSError:
        return False
    version = re.search(r"\(python (\d+)\.(\d+)\)", output)
    return bool(version) and tuple(map(int, version.groups())) >= MIN_PYTHON and f" {directory}/" in output


def create_environment(directory: Path) -> None:
    if sys.version_info < MIN_PYTHON:
        sys.exit(
            f"Python {'.'.join(map(str, MIN_PYTHON))} or later is required, and {sys.executable} is "
            f"{sys.version.split()[0]}. Name another interpreter, as in: make demo PYTHON=python3.15"
        )
    is_managed = directory in ROOT.glob(".venv*") or (directory / STATE_FILE).exists()
    if not is_managed and any(directory.glob("*")):
        sys.exit(
            f"{directory} is not a virtual environment that this script can use or has prepared, and is left "
            "unchanged. Delete it, or choose another VENV."
        )
    print(f"Creating {directory} with Python {sys.version.split()[0]}.", flush=True)
    venv.create(directory, clear=True, symlinks=True, with_pip=True)


def remove_partial_metadata(directory: Path) -> None:
    """Make pip reinstall each package whose installation was interrupted. pip adds INSTALLER at the end."""
    for metadata_directory in directory.glob(METADATA_PATTERN):
        if not (metadata_directory / "INSTALLER").exists():
            shutil.rmtree(metadata_directory)


def read_wheel_requirements(extras: list[str]) -> list[str]:
    import tomllib  # Imported late, so that an old Python reaches the version check.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    optional = [requirement for extra in extras for requirement in project["optional-dependencies"][extra]]
    return [item for item in project["dependencies"] + optional if not item.startswith(COMPILED_DEPENDENCIES)]


def run_pip(directory: Path, *arguments: str, silent: bool = False) -> bool:
    """Run `pip install` under the constraints, and return whether it succeeded."""
    command = [directory / "bin/pip", "install", "--quiet", "--no-compile", "--constraint", "constraints.txt"]
    return subprocess.run([*command, *arguments], cwd=ROOT, capture_output=silent).returncode == 0


def install_packages(directory: Path, extras: list[str]) -> None:
    print("Installing the dependencies. The first time, this downloads several gigabytes.", flush=True)
    remove_partial_metadata(directory)
    if not (
        run_pip(directory, "--only-binary", ":all:", *read_wheel_requirements(extras))
        and run_pip(directory, "--no-deps", "--editable", ".")
    ):
        sys.exit("pip failed. Fix the cause shown above, and run the same command again.")
    if not run_pip(directory, *COMPILED_DEPENDENCIES, silent=True):
        print(
            "hdbscan could not be installed. On Python 3.15 it needs a C compiler. Everything works except "
            "the models bertopic, bertopic-rnet and lda-rnet. "
            f"To add them later: {directory}/bin/pip install bertopic"
        )


def hash_state(directory: Path) -> str:
    """Hash the declared requirements and the installed packages' names and versions."""
    declared = [(ROOT / name).read_text("utf-8") for name in ("pyproject.toml", "constraints.txt")]
    installed = sorted(path.parent.name for path in directory.glob(f"{METADATA_PATTERN}/INSTALLER"))
    return hashlib.sha256(json.dumps([str(ROOT), declared, installed]).encode()).hexdigest()


def is_current(directory: Path, extras: list[str]) -> bool:
    try:
        state = json.loads((directory / STATE_FILE).read_bytes())
    except (OSError, ValueError):
        return False
    return state["hash"] == hash_state(directory) and set(extras) <= set(state["extras"])


def prepare_environment(directory: Path, extras: list[str]) -> None:
    if not is_usable(directory):
        create_environment(directory)
    if not is_current(directory, extras):
        install_packages(directory, extras)
        (directory / STATE_FILE).write_text(json.dumps({"hash": hash_state(directory), "extras": extras}))


if __name__ == "__main__":
    prepare_environment(Path(sys.argv[1]).resolve(), sys.argv[2:])
