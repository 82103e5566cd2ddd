from pathlib import Path

import pytest

from clinical_topics import InputError
from clinical_topics.storage import (
    check_output_directory,
    read_manifest,
    stage_directory,
    stage_file,
    write_manifest,
)
from clinical_topics.study.run_directory import lock_directory


def write_output(directory, content, kind="model"):
    with stage_directory(directory, kind) as staged:
        (staged / "data").write_text(content)
        write_manifest(staged, kind)


def test_staging_failure_keeps_old_output_and_no_temporary_files(tmp_path):
    write_output(tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), stage_directory(tmp_path / "out", "model") as staged:
        (staged / "data").write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), stage_file(tmp_path / "table") as staged:
        staged.write_text("half")
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/data").read_text() == "old"


def test_stage_directory_replaces_only_unmodified_output_of_same_kind(tmp_path):
    write_output(tmp_path / "out", "old")
    write_output(tmp_path / "out", "new")
    assert read_manifest(tmp_path / "out", "model")["files"].keys() == {"data"}
    with pytest.raises(InputError, match="not modified"):
        write_output(tmp_path / "out", "other", "cohort")
    with pytest.raises(InputError, match="not modified"):
        write_output(tmp_path, "other")
    (tmp_path / "out/thesis.tex").write_text("mine")
    with pytest.raises(InputError, match=r"thesis\.tex"):
        write_output(tmp_path / "out", "newer")
    assert (tmp_path / "out/data").read_text() == "new"


def test_stage_directory_removes_stale_staging_and_keeps_active_one(tmp_path):
    stale_directory = tmp_path / ".out[1].partial-killed" / "work"
    stale_directory.mkdir(parents=True)
    with stage_directory(tmp_path / "out[1]", "model") as slower:
        (slower / "data").write_text("slower")
        write_output(tmp_path / "out[1]", "quicker")
        write_manifest(slower, "model")
    assert [path.name for path in tmp_path.iterdir()] == ["out[1]"]
    assert read_manifest(tmp_path / "out[1]", "model")
    assert (tmp_path / "out[1]/data").read_text() == "slower"


def test_stage_directory_interrupt_between_renames_keeps_old_output(tmp_path, monkeypatch):
    def rename_or_interrupt(path, target, rename=Path.rename):
        if path.name == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    write_output(tmp_path / "out", "old")
    monkeypatch.setattr(Path, "rename", rename_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_output(tmp_path / "out", "new")
    assert (tmp_path / "out/data").read_text() == "old"


def test_stage_directory_after_kill_between_renames_restores_old_output(tmp_path):
    for name in "old", "new":
        write_output(tmp_path / ".out.partial-killed" / "work" / name, name)
    with pytest.raises(KeyboardInterrupt), stage_directory(tmp_path / "out", "model"):
        raise KeyboardInterrupt
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert (tmp_path / "out/data").read_text() == "old"


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("data", "whole", "wh", "has changed"),
        ("manifest.json", "}\n", "", "damaged"),
        ("manifest.json", '"files"', '"fi1es"', "damaged"),
        ("manifest.json", '"packages"', '"packagez"', "damaged"),
        ("manifest.json", '"format": 2', '"format": "2"', "damaged"),
        ("manifest.json", '"format": 2', '"format": 99', "Upgrade"),
    ],
)
def test_read_manifest_rejects_damaged_or_newer_directory(tmp_path, name, old, new, cause):
    write_output(tmp_path / "out", "whole")
    path = tmp_path / "out" / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_manifest(tmp_path / "out", "model")


@pytest.mark.parametrize(
    ("manifest", "cause"), [("", "damaged"), ('{"product": "clinical-topics", "format": 99}', "Upgrade")]
)
def test_output_with_damaged_or_newer_manifest_is_not_modified(tmp_path, manifest, cause):
    (tmp_path / "manifest.json").write_text(manifest)
    for writer in stage_directory, lock_directory:
        with pytest.raises(InputError, match=f"{cause}.* not modified"), writer(tmp_path, "study"):
            pass


def test_check_output_directory_rejects_mount_point(tmp_path, monkeypatch):
    monkeypatch.setattr("os.path.ismount", tmp_path.resolve().__eq__)
    with pytest.raises(InputError, match="mount point"):
        check_output_directory(tmp_path, "model")


@pytest.mark.parametrize("kind", ["report", "model", "cohort", "topic explorer"])
def test_stage_directory_edited_file_is_named_and_kept(tmp_path, kind):
    write_output(tmp_path / "out", "generated", kind)
    (tmp_path / "out/data").write_text("corrected")
    with pytest.raises(InputError, match=r"data \(edited\)"):
        write_output(tmp_path / "out", "regenerated", kind)
    assert (tmp_path / "out/data").read_text() == "corrected"

    (tmp_path / "out/data").rename(tmp_path / "data")
    write_output(tmp_path / "out", "regenerated", kind)
    assert (tmp_path / "out/data").read_text() == "regenerated"


def test_stage_directory_edit_during_run_is_kept(tmp_path):
    write_output(tmp_path / "out", "generated")
    with pytest.raises(InputError, match="edited"), stage_directory(tmp_path / "out", "model") as staged:
        write_manifest(staged, "model")
        (tmp_path / "out/data").write_text("corrected")
    assert (tmp_path / "out/data").read_text() == "corrected"


def test_stage_directory_edited_manifest_is_kept(tmp_path):
    write_output(tmp_path / "out", "generated")
    manifest = tmp_path / "out/manifest.json"
    manifest.write_text(manifest.read_text().replace("{", '{"comment": "first run",', 1))
    with pytest.raises(InputError, match="was edited"):
        write_output(tmp_path / "out", "regenerated")
    assert "first run" in manifest.read_text()


@pytest.mark.parametrize(
    ("open_output", "arguments"),
    [(stage_directory, ["model"]), (lock_directory, ["study"]), (stage_file, [])],
)
def test_output_with_unexpanded_home_creates_nothing(tmp_path, monkeypatch, open_output, arguments):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Only a shell expands"), open_output(Path("~/output"), *arguments):
        pass
    assert list(tmp_path.iterdir()) == []
