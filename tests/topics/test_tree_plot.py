import pytest
from sklearn.exceptions import NotFittedError

from clinical_topics import LDA, InputError
from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.topics import tree_plot
from clinical_topics.topics.tree_plot import draw_tree, plot_topic_tree
from helpers.toy_topics import ToyTree, make_toy_notes


@pytest.fixture
def model():
    notes = make_toy_notes()
    return ToyTree().fit(notes.texts, groups=notes.groups)


def get_texts(figure):
    return [text.get_text() for text in figure.axes[0].texts]


def get_heading_positions(figure):
    texts = figure.axes[0].texts
    return {text.get_text(): text.get_position() for text in texts if text.get_text().startswith("topic_")}


def test_plot_topic_tree_branch_has_descendants_to_the_right_of_their_parent(model):
    positions = get_heading_positions(plot_topic_tree(model, ["topic_8"]))
    assert list(positions) == [f"topic_{index}" for index in (8, *range(40, 45))]
    assert positions["topic_8"][0] < positions["topic_42"][0]
    assert positions["topic_8"][1] == pytest.approx(positions["topic_42"][1])


def test_plot_topic_tree_word_of_ten_patients_is_not_shown(model):
    assert "zebedee" in model.top_words(15)[40]
    text = " ".join(get_texts(plot_topic_tree(model, "topic_40")))
    assert "leaf0a" in text and "zebedee" not in text and SYNTHETIC_NOTICE not in text


def test_plot_topic_tree_synthetic_provenance_adds_notice(model):
    model.provenance_ = {"synthetic": True}
    assert SYNTHETIC_NOTICE in get_texts(plot_topic_tree(model, ["topic_40"]))


def test_plot_topic_tree_flat_model_gives_grid():
    figure = plot_topic_tree(LDA(4, sweeps=5).fit(["cough sputum wheeze", "angina stent troponin"] * 11))
    positions = get_heading_positions(figure).values()
    assert (len({x for x, _ in positions}), len({y for _, y in positions})) == (3, 2)
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_plot_topic_tree_unknown_displayable_words_raise(model):
    del model.arrays_["displayable_words"]
    with pytest.raises(InputError, match="format 1"):
        plot_topic_tree(model)


def test_plot_topic_tree_unfitted_model_raises():
    with pytest.raises(NotFittedError):
        plot_topic_tree(LDA(4))


def test_draw_tree_too_many_topics_keeps_most_prevalent_and_adds_note(model, monkeypatch):
    monkeypatch.setattr(tree_plot, "MAX_TOPIC_COUNT", 10)
    figure = draw_tree(
        model, [""] * 200, [[]] * 200, prevalences=[index / 1000 for index in range(200)], synthetic=False
    )
    names = {heading.split()[0] for heading in get_heading_positions(figure)}
    assert names == {f"topic_{index}" for index in (*range(8), 38, 39)}
    assert "10 coarsest and most prevalent of 200" in get_texts(figure)[-1]
