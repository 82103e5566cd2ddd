import pytest

from clinical_topics import InputError
from clinical_topics.cohort.task import load_task
from clinical_topics.config import read_config


@pytest.mark.parametrize("read", [read_config, load_task])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("a = " + "[" * 3000 + "]" * 3000, "levels deep", id="arrays"),
        pytest.param("a = " + "{a = " * 3000 + "1" + "}" * 3000, "levels deep", id="inline tables"),
        pytest.param("text.vocabulary" + ".a" * 900 + " = 1", "levels deep", id="dotted key"),
        pytest.param("a = " + "9" * 5000, "not a TOML file", id="long integer"),
        pytest.param("a = 'caf\xe9'", "not a TOML file in UTF-8", id="latin-1"),
    ],
)
def test_read_toml_with_unusable_file_names_file_and_cause(tmp_path, read, content, message):
    (tmp_path / "bad.toml").write_text(content, encoding="latin-1")
    with pytest.raises(InputError, match=rf"bad\.toml.*{message}"):
        read(tmp_path / "bad.toml")
