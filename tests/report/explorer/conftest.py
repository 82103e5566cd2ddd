import pytest

from clinical_topics.report.explorer import explore, write_explorer
from helpers.toy_topics import ToyTree, make_toy_notes


@pytest.fixture(scope="session")
def exploration():
    dataset = make_toy_notes(synthetic=True)
    return explore(ToyTree().fit(dataset.texts), dataset)


@pytest.fixture(scope="session")
def explorer_directory(exploration, tmp_path_factory):
    """An explorer with 200 topics, example notes, and a tree plot of one branch."""
    directory = tmp_path_factory.mktemp("explorer") / "out"
    write_explorer(exploration, directory, examples=2, branches=["topic_1"])
    return directory
