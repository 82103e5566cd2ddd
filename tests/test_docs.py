"""The examples of the manual, the example notebook and the docstrings.

A page's `sh` and `python` blocks run in order, with small models and few seeds. A `toml` block is saved under
the name on its first line. `bash` blocks need another machine or start this suite, so they are only parsed.
"""

import doctest
import json
import re
import shlex
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

from clinical_topics.cli import app
from clinical_topics.cohort import build_cohort
from clinical_topics.data import read_dataset
from clinical_topics.estimators import registry
from clinical_topics.report import sections
from clinical_topics.synthetic import write_database
from clinical_topics.text import Tokenizer, skip_gram
from clinical_topics.text.embeddings import Encoder
from helpers.small_models import SMALL_MODEL_SETTINGS, TINY_ENCODER_PATH

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for pattern in ("README.md", "CONTRIBUTING.md", "docs/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}
NOTEBOOK_CELLS = json.loads((ROOT / "docs/example.ipynb").read_bytes())["cells"]
CODE_CELLS = [cell for cell in NOTEBOOK_CELLS if cell["cell_type"] == "code"]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("clinical_topics/**/*.py"))
    if ">>> " in path.read_text("utf-8") and not path.match("api/demo.py")  # The demo has its own test.
]
EXECUTED_LANGUAGES = {"sh", "python"}
ALLOWED_LANGUAGES = EXECUTED_LANGUAGES | {"toml", "bash", "csv", "text", "latex"}
MODEL_SETTINGS = SMALL_MODEL_SETTINGS | {
    "lda": SMALL_MODEL_SETTINGS["lda"] | {"passes": 1},
    "bilstm": {"dimensions": 4, "hidden": 4, "epochs": 1, "batch_size": 2},
    "hbert": {"encoder": TINY_ENCODER_PATH, "hidden": 4, "epochs": 1, "batch_size": 2},
}


def find_code_blocks(page):
    return re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", PAGES[page])


def find_languages(page):
    return {language for language, _ in find_code_blocks(page)}


def parse_commands(block):
    lines = block.replace("\\\n", " ").splitlines()
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def find_ngrams(text, length=6):
    words = re.findall(r"[a-z]+", text.lower())
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}


def run_command(arguments):
    assert arguments[0] == "clinical-topics", f"a block that cannot run must be fenced as bash: {arguments}"
    is_study = arguments[1] in ("evaluate", "compare")
    if is_study and not re.search(r"--predictor|--split-(by|time)|--seeds [23]\b", " ".join(arguments)):
        arguments += ["--seeds", "1"]
    result = CliRunner().invoke(app, arguments[1:], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    if "--out" in arguments:
        assert Path(arguments[arguments.index("--out") + 1]).exists()


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """Write the input files that the pages assume."""
    directory = tmp_path_factory.mktemp("inputs")
    write_database(directory / "mimic", 150)
    build_cohort(directory / "mimic", "phenotypes-24h", directory / "cohort")
    notes = pl.read_parquet(directory / "cohort/notes.parquet").unique("stay_id", maintain_order=True)
    index = pl.int_range(pl.len())
    time = pl.datetime(2024, 3, 1, 8)
    notes = notes.select(doc_id=index, patient_id=index, text=pl.col("text").str.head(300) + index.cast(str))
    labels = {"labels": pl.format('["{}"]', index % 3), "sepsis": index % 2, "aki": index // 2 % 2}
    tables = {
        "notes.csv": notes.with_columns(**labels),
        "ward_notes.csv": notes.select(
            "patient_id", "text", note_id=index, encounter_id=index, signed_at=time
        ),
        "outcomes.csv": notes.select(encounter_id=index, admitted_at=time, age=index + 20, died=index % 2),
    }
    for file_name, table in tables.items():
        table.write_csv(directory / file_name)
    meds_tables = {
        "meds/data/0": notes.select(
            subject_id=index, time=time, code=pl.lit("NOTE//ward"), text_value="text"
        ),
        "meds/metadata/subject_splits": notes.select(
            subject_id=index, split=(index % 3).replace_strict({0: "train", 1: "tuning", 2: "held_out"})
        ),
        "tasks/mortality/0": notes.select(
            subject_id=index, prediction_time=time, boolean_value=index % 2 == 1
        ),
    }
    for name, table in meds_tables.items():
        table.write_parquet(directory / f"{name}.parquet", mkdir=True)
    (directory / "glove.6B.100d.txt").write_text("with 1 0\nand 0 1\nexam 1 1\n")
    (directory / "doid.obo").write_text("[Term]\nid: DOID:552\nname: pneumonia\n")
    config_path = shutil.copytree(ROOT / "configs", directory / "configs") / "paper.toml"
    config_path.write_text(
        re.sub(r'encoder = ".*?"', lambda _: f"encoder = '{TINY_ENCODER_PATH}'", config_path.read_text())
    )
    return directory


@pytest.fixture(autouse=True)
def isolate_examples(tmp_path, monkeypatch):
    """Use a temporary working directory and cache and one worker, and undo the examples' registrations."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "user-cache"))
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.setattr(registry, "_registered_classes", {})
    builders = sections.SECTION_BUILDERS.copy()
    yield
    sections.SECTION_BUILDERS[:] = builders


@pytest.fixture
def small_models(monkeypatch):
    """Replace the models' defaults with settings that fit quickly and download nothing."""
    monkeypatch.setattr(Tokenizer, "prepare_encoder_texts", lambda _, texts: texts.str.tail(100))
    monkeypatch.setattr(skip_gram, "_MAX_EPOCHS", 1)
    monkeypatch.setattr(
        Encoder.__init__, "__defaults__", (TINY_ENCODER_PATH, *Encoder.__init__.__defaults__[1:])
    )
    for name, settings in MODEL_SETTINGS.items():
        constructor = registry.get_model_class(name).__init__
        for key in settings.keys() & constructor.__kwdefaults__:
            monkeypatch.setitem(constructor.__kwdefaults__, key, settings[key])
        if "topics" in settings:
            monkeypatch.setattr(constructor, "__defaults__", (settings["topics"],))


@pytest.fixture
def page_namespace(input_directory, tmp_path):
    """Copy the input files into the working directory, and return the variables that the pages assume."""
    shutil.copytree(input_directory, tmp_path, dirs_exist_ok=True)
    dataset = read_dataset(tmp_path / "notes.csv", labels=["sepsis"])
    return {
        "__name__": "__main__",
        "texts": dataset.texts.to_list(),
        "patients": dataset.groups.cast(int).to_numpy(),
        "y": dataset.labels.values[:, 0],
        "my_model": lambda texts: np.random.default_rng(0).normal(size=(len(texts), 8)),
    }


@pytest.mark.parametrize("page", [page for page in PAGES if find_languages(page) & EXECUTED_LANGUAGES])
def test_page_examples_in_order_succeed(page, page_namespace, small_models):
    for language, block in find_code_blocks(page):
        if language == "toml":
            Path(re.match(r"# (\S+\.toml)\n", block)[1]).write_text(block)
        elif language == "python":
            exec(compile(block, page, "exec"), page_namespace)
        elif language == "sh":
            for arguments in parse_commands(block):
                run_command(arguments)


@pytest.mark.parametrize("page", PAGES)
def test_page_languages_options_and_links_exist(page):
    text = PAGES[page]
    commands = typer.main.get_command(app).commands
    assert find_languages(page) <= ALLOWED_LANGUAGES
    assert "\n\n    clinical-topics" not in text, "an indented code block would not be run"
    for command, arguments in re.findall(r"clinical-topics ([a-z]+) ([^`\n]*--[^`\n]*)", text):
        options = {option for parameter in commands[command].params for option in parameter.opts}
        assert set(re.findall(r"--[\w-]+", arguments)) <= options | {"--no-floors", "--help"}
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert ((ROOT / page).parent / target).exists(), target


def test_notebook_code_runs_and_saved_outputs_contain_no_note_text(small_models):
    namespace = {"__name__": "__main__"}
    for cell in CODE_CELLS:
        exec(compile("".join(cell["source"]), "example.ipynb", "exec"), namespace)
    outputs = [output for cell in CODE_CELLS for output in cell["outputs"]]
    displays = [output.get("data") or {"text/plain": output["text"]} for output in outputs]
    output_text = " ".join(
        "".join(content) for display in displays for kind, content in display.items() if kind != "image/png"
    )
    output_ngrams = find_ngrams(output_text)
    assert output_ngrams
    assert not any(find_ngrams(text) & output_ngrams for text in namespace["dataset"].texts)
    assert not re.search(r"(?<![\w<])/(tmp|home|root|Users|var|usr|work)/", output_text)


def test_notebook_saved_outputs_show_each_figure_once():
    assert [cell["execution_count"] for cell in CODE_CELLS] == list(range(1, len(CODE_CELLS) + 1))
    plot_counts = ["".join(cell["source"]).count(".plot_") for cell in CODE_CELLS]
    image_counts = [
        sum("image/png" in output.get("data", {}) for output in cell["outputs"]) for cell in CODE_CELLS
    ]
    assert image_counts == plot_counts
    assert sum(image_counts) == 2


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_docstring_examples_give_their_stated_output(module, tmp_path, monkeypatch):
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    for index, docstring in enumerate(doctest.DocTestFinder().find(import_module(module))):
        working_directory = tmp_path / str(index)
        working_directory.mkdir()
        monkeypatch.chdir(working_directory)
        runner.run(docstring)
    assert runner.tries > 0
    assert runner.failures == 0
