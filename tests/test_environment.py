"""The declared requirements, and the script that prepares the Makefile's environment."""

import shutil
import sys
import tomllib
import venv
from pathlib import Path

import prepare_environment as script
import pytest

ROOT = Path(__file__).parents[1]


def test_lower_bounds_equal_tested_versions():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    bounds = project["dependencies"] + extras["dask"] + extras["docs"]
    pins = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    assert [bound for bound in bounds if bound.replace(">=", "==") not in pins] == []


@pytest.fixture(scope="module")
def real_environment(tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment").resolve() / ".venv"
    script.create_environment(directory)
    return directory


@pytest.fixture
def pip_calls(monkeypatch):
    calls = []
    monkeypatch.setattr(script, "run_pip", lambda directory, *arguments, **_: calls.append(arguments) or True)
    return calls


def test_is_usable_rejects_copied_pipless_and_outdated_environments(real_environment, tmp_path, monkeypatch):
    assert script.is_usable(real_environment)
    shutil.copytree(real_environment / "bin", tmp_path / "copied/bin", symlinks=True)
    assert not script.is_usable(tmp_path / "copied")
    venv.create(tmp_path / "pipless")
    assert not script.is_usable(tmp_path / "pipless")
    monkeypatch.setattr(script, "MIN_PYTHON", (3, sys.version_info.minor + 1))
    assert not script.is_usable(real_environment)


def test_prepare_environment_installs_only_after_change(real_environment, pip_calls):
    def count_pip_calls(*extras):
        pip_calls.clear()
        script.prepare_environment(real_environment, list(extras))
        return len(pip_calls)

    [site_packages] = real_environment.glob("lib/python*/site-packages")
    for name in ("complete-1.dist-info", "interrupted-1.dist-info"):
        (site_packages / name).mkdir()
    (site_packages / "complete-1.dist-info/INSTALLER").touch()
    assert count_pip_calls()
    assert not (site_packages / "interrupted-1.dist-info").exists()
    assert not count_pip_calls()
    assert count_pip_calls("dev")
    assert not count_pip_calls()
    shutil.rmtree(site_packages / "complete-1.dist-info")
    assert count_pip_calls()


def test_install_packages_without_compiler_omits_only_clustering(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        script, "run_pip", lambda directory, *arguments, **_: "hdbscan" not in " ".join(arguments)
    )
    script.install_packages(tmp_path, ["dev"])
    assert "pip install bertopic" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["notes.csv", "pyvenv.cfg"])
def test_create_environment_leaves_unrelated_directory_unchanged(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(SystemExit, match="not a virtual environment"):
        script.create_environment(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
