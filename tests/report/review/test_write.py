import json
import re
import stat

import pytest

from clinical_topics.classifiers.explanations.results import ExplainedDocument
from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.report.review import records
from helpers.toy_explanations import TRAINING_TEXTS, make_documents, make_unknown_explanation


def generate_documents(count, text="note"):
    return (ExplainedDocument(index, make_unknown_explanation(text), {}) for index in range(count))


def read_ids(path):
    index = json.loads(re.search(r'id="index".*?>(.*?)</script>', path.read_text())[1])
    return [int(document[0]) for document in index["documents"]]


def test_write_review_page_writes_one_file_for_its_owner(write_page):
    path = write_page(make_documents())
    assert list(path.parent.iterdir()) == [path]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_write_review_page_over_document_limit_keeps_reproducible_uniform_sample(write_page):
    path = write_page(generate_documents(4_000))
    ids = read_ids(path)
    assert len(ids) == 1_000
    assert ids == sorted(set(ids))
    assert 450 < sum(index < 2_000 for index in ids) < 550
    assert "A random sample of 1,000 of the 4,000 stays" in path.read_text()
    assert read_ids(write_page(generate_documents(4_000))) == ids


@pytest.mark.parametrize(("max_bytes", "expected_count"), [(35_000, 3), (10, 1)])
def test_write_review_page_over_size_limit_keeps_fewer_documents(
    write_page, monkeypatch, max_bytes, expected_count
):
    monkeypatch.setattr(records, "MAX_BYTES", max_bytes)
    assert len(read_ids(write_page(generate_documents(50, "a" * 10_000)))) == expected_count


def test_write_review_page_with_training_text_warns(write_page):
    assert "was trained on" not in write_page(generate_documents(2)).read_text()
    assert "was trained on 2 of these" in write_page(generate_documents(2, TRAINING_TEXTS[0])).read_text()


def test_write_review_page_distinguishes_synthetic_notes_from_synthetic_predictor(
    write_page, predictor, monkeypatch
):
    assert "synthetic" not in write_page(make_documents()).read_text().lower()
    assert SYNTHETIC_NOTICE in write_page(make_documents(), synthetic=True).read_text()
    monkeypatch.setattr(predictor, "provenance_", {"synthetic": True})
    page = write_page(make_documents()).read_text()
    assert "The model was trained on synthetic data" in page
    assert SYNTHETIC_NOTICE not in page
