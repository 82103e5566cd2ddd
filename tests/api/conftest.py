import polars as pl
import pytest

from helpers.small_models import generate_topic_texts


@pytest.fixture
def notes(tmp_path, monkeypatch):
    """120 notes on three themes, one per patient. The working directory is empty."""
    monkeypatch.chdir(tmp_path)
    texts, themes = generate_topic_texts()
    indices = range(len(texts))
    return pl.DataFrame(
        {
            "doc_id": [f"note-{index}" for index in indices],
            "patient_id": [f"patient-{index}" for index in indices],
            "text": texts,
            "angina": themes == 0,
        }
    )
