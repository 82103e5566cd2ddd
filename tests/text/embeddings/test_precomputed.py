import numpy as np
import pandas as pd
import polars as pl
import pytest

from clinical_topics import Corpus, InputError
from clinical_topics.text.embeddings import Encoder

VALID_COLUMNS = {"text": ["secret a", "secret b"], "vector": [[1.0, 0.0], [0.0, 2.0]], "model": "ada"}


def read_passages(directory, texts, **columns):
    table = {name: column for name, column in (VALID_COLUMNS | columns).items() if column is not None}
    pl.DataFrame(table).write_parquet(directory / "vectors.parquet")
    return Encoder(str(directory / "vectors.parquet")).passages(Corpus(texts))


def test_read_vectors_matches_by_text_not_row(tmp_path):
    passages = read_passages(tmp_path, ["secret b", " ", "secret a", None, "secret b"])
    assert passages.documents().tolist() == [[0, 1], [0, 0], [1, 0], [0, 0], [0, 1]]
    assert read_passages(tmp_path, [""]).documents().tolist() == [[0, 0]]


def test_read_vectors_from_pandas_with_duplicate_text_keeps_first(tmp_path):
    vectors = np.array([[1, 0], [0, 1], [1, 0.001]])
    table = pd.DataFrame({"text": ["a", "b", "a"], "vector": list(vectors), "model": "ada"}, [7, 3, 5])
    table.astype({"model": "category"}).to_parquet(tmp_path / "v[1].parquet")
    passages = Encoder(str(tmp_path / "v[1].parquet")).passages(Corpus(["b", "a"]))
    assert passages.vectors.tolist() == [[0, 1], [1, 0]]


def test_read_vectors_sorts_by_passage_column(tmp_path):
    passages = read_passages(tmp_path, ["long"], text=["long", "long"], passage=[1, 0], vector=np.eye(2))
    assert passages.vectors.tolist() == [[0, 1], [1, 0]]


def test_identity_depends_on_model_name_and_dimensions(tmp_path):
    ada = read_passages(tmp_path, []).identity
    assert read_passages(tmp_path, [], text=["new", "notes"]).identity == ada
    assert read_passages(tmp_path, [], model="other").identity != ada
    assert read_passages(tmp_path, [], vector=np.eye(2, 3)).identity != ada


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"text": ["secret a", "secret"]}, "no vector for 1 of the 2 texts, such as number 2"),
        ({"text": ["secret a", "secret a"]}, "different vectors for one text, as in row 2"),
        ({"text": None}, "Column 'text' is missing"),
        ({"model": ["ada", "other"]}, "one model"),
        ({"passage": [0, None]}, "Column 'passage'"),
        ({"vector": [[1.0, 0.0], [1.0]]}, "same length"),
        ({"vector": [[1.0, 0.0], None]}, "finite numbers"),
        ({"vector": [[1.0, 0.0], [1.0, None]]}, "finite numbers"),
        ({"vector": [[1.0, 0.0], [1.0, np.nan]]}, "finite numbers"),
        ({"vector": ["[1, 0]", "[0, 1]"]}, "list of finite numbers"),
    ],
)
def test_read_vectors_invalid_file_raises_without_note_text(tmp_path, columns, message):
    with pytest.raises(InputError, match=message) as error:
        read_passages(tmp_path, VALID_COLUMNS["text"], **columns)
    assert "secret" not in str(error.value)


def test_read_vectors_missing_or_unreadable_file_raises(tmp_path):
    encoder = Encoder(str(tmp_path / "vectors.parquet"))
    with pytest.raises(InputError, match="There is no file"):
        encoder.passages(Corpus(["a"]))
    (tmp_path / "vectors.parquet").write_text("text,vector\n")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        encoder.passages(Corpus(["a"]))
