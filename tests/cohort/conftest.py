from importlib import resources

import pytest

from helpers.tiny_mimic import TinyMimic, TinyMimic4


@pytest.fixture
def mimic(tmp_path):
    return TinyMimic(tmp_path)


@pytest.fixture
def mimic4(tmp_path):
    return TinyMimic4(tmp_path)


@pytest.fixture
def edit_task(tmp_path):
    """Return a function that copies a built-in task's file with one replacement."""

    def write_edited_copy(name, old, new):
        text = (resources.files("clinical_topics.cohorts") / f"{name}.toml").read_text()
        assert old in text
        (tmp_path / "custom.toml").write_text(text.replace(old, new))
        return tmp_path / "custom.toml"

    return write_edited_copy
