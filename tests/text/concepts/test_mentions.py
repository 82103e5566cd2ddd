import json
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clinical_topics import TFIDF, Tokenizer, data, load
from clinical_topics.cli import app
from clinical_topics.data import read_dataset
from clinical_topics.errors import InputError
from clinical_topics.text.concepts import Mentions, Terminology

HEADER = "doc_id,start,end,cui"
TEXT = "😀 Café.\r\nNo heart failure. Low NA."
TERMINOLOGY = "concept,alias,semantic_type\nC1,heart failure,T047\nC1,CHF,T047\nC2,fever,T184\n"
CONFIG = "[models.hddm]\ntopics = [2, 3]\nsteps = 3\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    phrases = ["Known CHF, on diuretics.", "No fever or heart failure.", "Resting well.", "Fever and cough."]
    notes = [(f"{row:03}", f"{phrases[row % 4]} Café bed {row}", int(row % 4 == 0)) for row in range(120)]
    pl.DataFrame(notes, ["note_id", "text", "label"], orient="row").write_csv("notes.csv")
    (tmp_path / "terms.csv").write_text(TERMINOLOGY, "utf-8")
    (tmp_path / "config.toml").write_text(CONFIG, "utf-8")


def run_command(command):
    app(command.split(), standalone_mode=False)


def write_concepts():
    run_command("concepts notes.csv --terminology terms.csv --out mentions.parquet")
    return pl.read_parquet("mentions.parquet")


def read_mentions(content, texts=(TEXT,)):
    pl.DataFrame({"doc_id": range(1, len(texts) + 1), "text": texts}).write_parquet("input.parquet")
    Path("mentions.csv").write_text(content, "utf-8")
    return Mentions.read("mentions.csv", read_dataset("input.parquet", with_labels=False))


def link_text(mentions, text=TEXT):
    return mentions.link(pl.Series([text])).select("start", "end", "cui", "assertion").rows()


def test_link_missing_assertion_is_computed_and_given_one_is_kept():
    mentions = read_mentions(f"{HEADER},assertion,text\n1,31,33,C2,Possible,NA\n1,12,25,C1,,\n")
    assert link_text(mentions) == [(12, 25, "C1", "absent"), (31, 33, "C2", "possible")]


def test_link_numeric_cui_saved_as_float_equals_integer():
    assert link_text(read_mentions(f"{HEADER}\n1,12.0,25.0,84114007.0\n")) == [(12, 25, "84114007", "absent")]
    with pytest.raises(InputError, match="last digits may be lost"):
        read_mentions(f"{HEADER}\n1,12,25,1.56296E+16\n")


def test_link_overlaps_keep_longest_then_first_listed():
    mentions = read_mentions(f"{HEADER}\n1,12,17,C3\n1,12,25,C9\n1,12,25,C1\n")
    assert link_text(mentions) == [(12, 25, "C9", "absent")]


def test_link_mention_in_deidentification_mark_is_dropped():
    text = "[**Mr Parkinson**] fever"
    mentions = read_mentions(f"{HEADER}\n1,6,15,C1\n1,19,24,C2\n", [text])
    assert link_text(mentions, text) == [(19, 24, "C2", "present")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{HEADER}\n1,13,26,C1\n", "word boundary"),  # UTF-16 units
        (f"{HEADER}\n1,16,29,C1\n", "word boundary"),  # UTF-8 bytes
        (f"{HEADER}\n1,11,24,C1\n", "word boundary"),  # CRLF read as LF
        (f"{HEADER},text\n1,27,30,C1,heart\n", "text differs"),
        (f"{HEADER}\n1,31,99,C1\n", "past the document's end"),
        (f"{HEADER}\n1,-1,25,C1\n", "not a character offset"),
        (f"{HEADER}\n1,25,12,C1\n", "not greater"),
        (f"{HEADER}\n1,12,25,\n", "only some of"),
        (f"{HEADER}\n,12,25,C1\n", "no document id"),
        (f"{HEADER}\n1,12,25,C0000001|C0000002\n", "one row per cui"),
        (f"{HEADER},assertion\n1,12,25,C1,negated\n", "assertion is not one of"),
        (f"{HEADER}\n1,12,25,C1\n2,0,1,C1\n", "1 of the 2 document ids"),
        (f"{HEADER},name\n1,12,25,C1,heart failure\n1,12,17,C1,heart\n", "second name"),
        (f"{HEADER}\n", "no row for 1 of the 1"),
        ("doc_id,begin,end,cui\n1,12,25,C1\n", "column named 'start'"),
    ],
)
def test_read_invalid_file_raises_without_note_text(content, message):
    with pytest.raises(InputError, match=message) as error:
        read_mentions(content)
    assert "heart" not in str(error.value)


def test_repr_shows_only_counts():
    assert repr(read_mentions(f"{HEADER}\n1,12,25,C1\n")) == "Mentions(mention_count=1, text_count=1)"


def test_read_id_only_row_marks_document_without_mentions():
    assert link_text(read_mentions(f"{HEADER}\n1,,,\n", [TEXT, ""])) == []


def test_read_identical_texts_require_identical_mentions():
    mentions = read_mentions(f"{HEADER}\n1,12,25,C1\n2,12,25,C1\n", [TEXT, TEXT])
    assert mentions.link(pl.Series([TEXT, TEXT]))["row"].to_list() == [0, 1]
    with pytest.raises(InputError, match="identical texts"):
        read_mentions(f"{HEADER}\n1,12,25,C1\n2,,,\n", [TEXT, TEXT])


def test_read_per_note_offsets_in_joined_document_raise(tmp_path):
    (tmp_path / "joined.csv").write_text("visit,text\n7,Resting comfortably\n7,No fever\n")
    (tmp_path / "mentions.csv").write_text("visit,start,end,cui\n7,3,8,C2\n")
    with pytest.raises(InputError, match="notes are joined"):
        run_command("concepts joined.csv --unit visit --mentions mentions.csv --out out.parquet")


def test_select_concepts_filters_before_resolving_overlaps():
    mentions = read_mentions(f"{HEADER},semantic_type\n1,12,25,C9,T023\n1,12,25,C1,T047|T184\n")
    expected = [(12, 25, "C1", "absent")]
    assert link_text(mentions.select_concepts(semantic_groups=["DISO"])) == expected
    with pytest.warns(UserWarning, match="Dropped 50.0%"):
        assert link_text(mentions.select_concepts(Terminology.open("terms.csv"))) == expected
    with pytest.raises(InputError, match="No cui"):
        read_mentions(f"{HEADER}\n1,12,25,C9\n").select_concepts(Terminology.open("terms.csv"))


def test_tokenizer_excluded_phrase_excludes_its_concept():
    mentions = read_mentions(f"{HEADER}\n1,12,25,C1\n1,31,33,C2\n")
    ignored = Tokenizer(exclude=("Heart failure",), terminology=mentions).get_excluded_terms()
    assert "C1:absent" in ignored
    assert "C2:present" not in ignored


def test_tokenizer_encoder_text_requires_names():
    texts = pl.Series([TEXT])
    named = Tokenizer(terminology=read_mentions(f"{HEADER},name\n1,31,33,C2,sodium\n"))
    assert named.prepare_encoder_texts(texts)[0].endswith("Low sodium.")
    with pytest.raises(InputError, match="column 'name'"):
        Tokenizer(terminology=read_mentions(f"{HEADER}\n1,31,33,C2\n")).prepare_encoder_texts(texts)


def test_concepts_output_round_trips_in_small_batches(monkeypatch):
    monkeypatch.setattr("clinical_topics.api.inputs.read_batches", partial(data.read_batches, batch_size=7))
    expected = write_concepts()
    for _ in range(2):
        run_command("concepts notes.csv --mentions mentions.parquet --out out.parquet")
    assert_frame_equal(pl.read_parquet("out.parquet"), expected)


def test_concepts_output_of_partial_input_raises():
    pl.read_csv("notes.csv", infer_schema=False).head(119).write_csv("subset.csv")
    run_command("concepts subset.csv --terminology terms.csv --out mentions.parquet")
    with pytest.raises(InputError, match="no row for 1 of the 120"):
        run_command("fit notes.csv --model tfidf+umls --mentions mentions.parquet --out model")


@pytest.mark.parametrize("options", ["", "--terminology terms.csv"])
def test_featurize_with_concepts_output_equals_builtin_linker(options):
    write_concepts()
    sources = {"builtin": "--terminology terms.csv", "external": f"--mentions mentions.parquet {options}"}
    for name, source in sources.items():
        run_command(f"fit notes.csv --model tfidf+umls {source} --out {name}")
        run_command(f"featurize {name} notes.csv {source} --out {name}.parquet")
    features = pl.read_parquet("external.parquet")
    assert "C1:absent" in features["words"][1]
    assert_frame_equal(features, pl.read_parquet("builtin.parquet"))

    with pytest.raises(InputError, match="Pass their mentions"):
        run_command(f"featurize external notes.csv {options} --out out.parquet")
    with pytest.raises(InputError, match="Leave out --mentions"):
        run_command(f"featurize builtin notes.csv {sources['builtin']} --mentions mentions.parquet --out o")


@pytest.mark.parametrize("command", ["fit", "train", "evaluate", "compare"])
def test_command_without_concept_model_rejects_mentions(command):
    write_concepts()
    with pytest.raises(InputError, match="reads --mentions"):
        run_command(f"{command} notes.csv --mentions mentions.parquet --out out")


def test_saved_model_holds_no_names_and_reloads_with_mentions(tmp_path):
    write_concepts()
    dataset = read_dataset("notes.csv")
    mentions = Mentions.read("mentions.parquet", dataset)
    model = TFIDF(tokenizer=Tokenizer(terminology=mentions)).fit(dataset.texts)
    model.save("model")
    assert not any(b"heart" in path.read_bytes() for path in (tmp_path / "model").iterdir())
    restored = load("model", mentions=mentions)
    assert (restored.transform(dataset.texts) != model.transform(dataset.texts)).nnz == 0
    with pytest.raises(InputError, match="none was given for 1 of"):
        restored.transform(["Another note"])


def test_evaluate_changed_mentions_refits_only_concept_models(tmp_path):
    def evaluate_models(options):
        run_command(f"evaluate notes.csv --models tfidf,tfidf+umls --seeds 1 --no-floors --out out {options}")
        return json.loads((tmp_path / "out/manifest.json").read_bytes())["results"]

    write_concepts()
    before = evaluate_models("--mentions mentions.parquet --jobs 1")
    (tmp_path / "terms.csv").write_text("concept,alias\nC2,fever\n")
    write_concepts()
    after = evaluate_models("--mentions mentions.parquet --jobs 2")
    assert before["tfidf"] == after["tfidf"]
    assert before["tfidf+umls"] != after["tfidf+umls"]


def test_predictor_commands_read_mentions_of_new_notes(tmp_path):
    write_concepts()
    run_command("train notes.csv --model tfidf+umls --mentions mentions.parquet --out predictor")
    notes = pl.read_csv("notes.csv", infer_schema=False)
    notes.with_columns(text="Today. " + pl.col("text")).write_csv("notes.csv")
    with pytest.raises(InputError, match="word boundary"):
        run_command("predict predictor notes.csv --mentions mentions.parquet --out out.parquet")
    write_concepts()
    run_command("predict predictor notes.csv --mentions mentions.parquet --out out.parquet")
    probabilities = pl.read_parquet("out.parquet")[:, 2]
    assert probabilities[0] > 0.5 > probabilities[1]
    run_command("evaluate notes.csv --predictor predictor --mentions mentions.parquet --out study")
    assert "test_mentions_sha256" in (tmp_path / "study/manifest.json").read_text()


def test_topic_commands_show_names_from_mentions(tmp_path, capsys):
    write_concepts()
    options = "--mentions mentions.parquet --config config.toml"
    run_command(f"fit notes.csv --model hddm+umls {options} --out model")
    run_command("topics model --words 20")
    assert "C1" in capsys.readouterr().out
    run_command("topics model notes.csv --mentions mentions.parquet --group none --out explorer")
    assert "heart failure (absent)" in (tmp_path / "explorer/report/shown_terms.csv").read_text()
    run_command(f"compare notes.csv --models hddm+umls --seeds 1 --jobs 1 --group none {options} --out out")
    assert "unigram+umls" in capsys.readouterr().out
