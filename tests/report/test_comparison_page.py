from clinical_topics import LDA, compare
from clinical_topics.report.comparison import write_comparison
from helpers.toy_studies import make_toy_dataset


def test_write_comparison_random_split_is_not_called_stratified_and_names_are_escaped(tmp_path):
    models = {r"<i>$\nosuch$": LDA(2, sweeps=2, vocabulary=["wheeze", "cough", "angina", "zebedee"])}
    comparison = compare(make_toy_dataset(), models, tmp_path / "comparison", seeds=1, jobs=1)
    page = write_comparison(comparison, str(tmp_path / "report")).read_text("utf-8")
    assert "patients were split at random" in page and "stratified" not in page
    assert "<i>" not in page and "&lt;i&gt;" in page
    assert "4 listed words" in page and "zebedee" not in page
