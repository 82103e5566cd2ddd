import numpy as np
import polars as pl
import pytest

from clinical_topics import LDA, InputError, load, write_topic_names
from clinical_topics.topics.names import compose_names
from helpers.small_models import TOPIC_WORDS, generate_topic_texts
from helpers.toy_topics import ToyTree, make_toy_notes

TEXTS, _ = generate_topic_texts()


@pytest.fixture
def model():
    return LDA(3, sweeps=30).fit(TEXTS)


@pytest.fixture
def table(model, tmp_path):
    return pl.read_csv(write_topic_names(model, tmp_path / "new.csv"), infer_schema=False)


def edit_cell(table, row, column, value):
    return table.with_columns(table[column].clone().scatter(row, value))


def test_compose_names_equal_terms_give_distinct_names():
    terms = ["pleural effusion", "effusion", "atelectasis"]
    names = compose_names([terms] * 7 + [[]], np.array([1, 0, 1, 1, 1, 1, 1, 1]), {2: "Atelectasis"})
    assert names[:4] == [
        "pleural effusion",
        "pleural effusion, atelectasis",
        "Atelectasis",
        "effusion, atelectasis",
    ]
    assert names[4:] == ["effusion", "topic_5", "topic_6", "topic_7"]


def test_compose_names_negation_is_not_a_repeated_word():
    terms = ["no effusion", "effusion", "no pneumothorax"]
    assert compose_names([terms], np.array([0]), {}) == ["no effusion, no pneumothorax"]


def test_get_topic_names_default_has_terms_of_one_theme(model):
    themes = [
        [index for index, words in enumerate(TOPIC_WORDS) if set(name.replace(",", "").split()) <= set(words)]
        for name in model.get_topic_names()
    ]
    assert sorted(themes) == [[0], [1], [2]]


def test_get_topic_names_word_of_ten_patients_is_omitted():
    notes = make_toy_notes()
    model = ToyTree().fit(notes.texts, groups=notes.groups)
    names = model.get_topic_names()
    assert len(set(names)) == 200
    assert not any("zebedee" in name for name in names)
    allowed = np.array([word.endswith("b") for word in model.words_])
    assert model.get_topic_names(allowed)[199] == "leaf159b"


def test_set_topic_names_resaved_file_renames_and_hides_without_changing_features(model, table, tmp_path):
    features = model.transform(TEXTS)
    default_names = model.get_topic_names()
    table = edit_cell(edit_cell(table, 0, "name", "'=Kœur\n café "), 1, "hide", "WAHR")
    table = edit_cell(table, 2, "name", None).reverse().rename(str.upper)
    table.write_csv(tmp_path / "edited.csv", separator=";", include_bom=True)
    model.set_topic_names(tmp_path / "edited.csv").save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.get_topic_info()["topic", "name"].rows() == [
        ("topic_0", "=Kœur café"),
        ("topic_2", default_names[2]),
    ]
    np.testing.assert_array_equal(loaded.transform(TEXTS), features)
    assert loaded.get_feature_names_out().tolist() == ["topic_0", "topic_1", "topic_2"]
    assert loaded.fit(TEXTS).get_topic_info()["name"].to_list() == default_names


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_write_topic_names_existing_edits_round_trip(model, table, tmp_path, suffix):
    model.set_topic_names(edit_cell(edit_cell(table, 0, "name", "=1+1"), 1, "hide", "x"))
    path = write_topic_names(model, tmp_path / f"names{suffix}")
    refitted = LDA(3, sweeps=30).fit(TEXTS).set_topic_names(path)
    assert refitted.get_topic_names()[0] == "=1+1"
    assert refitted.hidden_topics_.tolist() == [False, True, False]
    content = path.read_bytes()
    with pytest.raises(InputError, match="may have your edits"):
        write_topic_names(model, path)
    assert path.read_bytes() == content


def test_set_topic_names_unedited_name_still_omits_disallowed_words(model, table):
    model.set_topic_names(table)
    assert model.get_topic_names(np.zeros(len(model.words_), bool)) == ["topic_0", "topic_1", "topic_2"]


def test_set_topic_names_other_fit_raises(table):
    with pytest.raises(InputError, match="another fit"):
        LDA(3, sweeps=30, random_state=1).fit(TEXTS).set_topic_names(table)


@pytest.mark.parametrize(
    ("rows", "column", "value", "message"),
    [
        (0, "topic", "topic_1", "lists topic_1 twice"),
        (0, "topic", "heart", "lists 'heart', but the topics are topic_0 to topic_2"),
        (0, "topic", None, "a row with no topic"),
        (1, "fit", None, "no fit for topic_1"),
        (2, "hide", "maybe", "'maybe' under hide for topic_2"),
        (2, "name", "a" * 101, "over 100 characters"),
        ([0, 1, 2], "hide", "yes", "hides every topic"),
    ],
)
def test_set_topic_names_invalid_cell_raises(model, table, rows, column, value, message):
    with pytest.raises(InputError, match=message):
        model.set_topic_names(edit_cell(table, rows, column, value))


def test_set_topic_names_column_sorted_alone_raises(model, table):
    with pytest.raises(InputError, match="sorted without the others"):
        model.set_topic_names(table.with_columns(pl.col("name").reverse()))


def test_set_topic_names_missing_column_raises(model, table):
    with pytest.raises(InputError, match="no column 'fit'"):
        model.set_topic_names(table.drop("fit"))


def test_hidden_parent_is_skipped_in_table_and_plot():
    model = ToyTree().fit(make_toy_notes().texts)
    model.store_topic_edits({40: "Cost in $x$"}, [8, 1])
    parents = dict(model.get_topic_info()["topic", "parent"].rows())
    assert (parents["topic_40"], parents["topic_12"], len(parents)) == ("topic_0", None, 198)
    texts = [text.get_text() for text in model.plot_tree(["topic_0"]).axes[0].texts]
    assert {"topic_40", "Cost in $x$"} <= set(texts)
    assert "topic_8" not in texts


def test_set_topic_names_unedited_long_default_name_is_accepted(tmp_path):
    name = "Acute  coronary syndrome, " * 5 + "other"
    model = LDA(3, sweeps=30, seed_words={name: ["stent"]}).fit(TEXTS)
    assert name in model.set_topic_names(write_topic_names(model, tmp_path / "a.csv")).get_topic_names()
