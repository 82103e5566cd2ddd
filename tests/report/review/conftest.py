import pytest

from clinical_topics.data import Source
from clinical_topics.report.review import write_review_page
from helpers.toy_explanations import fit_toy_predictor


@pytest.fixture(scope="session")
def predictor():
    return fit_toy_predictor()


@pytest.fixture
def write_page(predictor, tmp_path):
    def write(documents, *, synthetic=False):
        path = tmp_path / "index.html"
        source = Source("notes.csv", "stay", synthetic=synthetic)
        write_review_page(path, documents, predictor=predictor, source=source, id_column="stay_id")
        return path

    return write
