"""Save one small artifact of every kind with the installed release, and record the outputs of each.

    python tools/format_fixtures.py tests/formats/N

Run it once per format, in the environment of the commit that releases the format. The syntax is valid on
Python 3.11, which format 1 was released for.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from typer.testing import CliRunner

from clinical_topics import load
from clinical_topics.cli import app
from clinical_topics.estimators.registry import CLASSIFIERS, FEATURIZERS

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers.small_models import SMALL_MODEL_SETTINGS, TOPIC_WORDS
from helpers.tiny_encoder import write_encoder

LABELS = ["heart", "lung", "kidney"]
LABEL_OPTIONS = ["--labels", ",".join(LABELS)]
# Half precision depends on the hardware, so it cannot give portable expected values.
ENCODER_SETTINGS = {"encoder": "encoder", "precision": "float32"}
MODEL_SETTINGS = SMALL_MODEL_SETTINGS | {
    "bertopic": SMALL_MODEL_SETTINGS["bertopic"] | ENCODER_SETTINGS,
    "bertopic-rnet": SMALL_MODEL_SETTINGS["bertopic-rnet"] | ENCODER_SETTINGS | {"hidden": 8},
    "lda-rnet": SMALL_MODEL_SETTINGS["lda-rnet"] | {"hidden": 8},
    "bilstm": {"dimensions": 8, "hidden": 4, "epochs": 1, "learning_rate": 0.03},
    "hbert": ENCODER_SETTINGS | {"hidden": 4, "epochs": 1, "learning_rate": 0.01},
    "stack": ENCODER_SETTINGS | {"topics": (2, 3), "steps": 60},
}


def generate_notes(row_count: int, seed: int) -> pl.DataFrame:
    """Generate one note per patient. Each label raises the frequency of one theme's words."""
    rng = np.random.default_rng(seed)
    labels = rng.random((row_count, len(TOPIC_WORDS))) < 0.45
    weights = np.repeat(1 + 1.5 * labels, len(TOPIC_WORDS[0]), axis=1)
    words = [rng.choice(np.ravel(TOPIC_WORDS), 24, p=row / row.sum()) for row in weights]
    texts = [f"{' '.join(row[:20])}. No {' or '.join(row[20:])}." for row in words]
    columns = {"doc_id": range(row_count), "patient_id": range(row_count), "text": texts}
    return pl.DataFrame(columns | dict(zip(LABELS, labels.T.astype(int), strict=True)))


def write_inputs() -> None:
    """Write the training notes, the scored notes, a terminology, an encoder and the model settings."""
    notes = generate_notes(240, seed=0)
    notes.write_csv("notes.csv")
    # A supervised model treats its training texts differently, so three of them are scored too.
    texts = [*notes["text"][:3], *generate_notes(5, seed=1)["text"], "Chest pain, no cough.", "unknown"]
    pl.DataFrame({"doc_id": range(len(texts)), "text": texts}).write_csv("scored.csv")
    aliases = {"concept": ["C1", "C1", "C2", "C3"], "alias": ["angina", "chest pain", "cough", "dialysis"]}
    pl.DataFrame(aliases).write_csv("terminology.tsv", separator="\t")
    write_encoder(Path("encoder"), np.ravel(TOPIC_WORDS).tolist())
    lines = []
    for name, settings in MODEL_SETTINGS.items():
        lines += [f"[models.{name}]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
    Path("config.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def run_command(*arguments: str) -> None:
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    if result.exit_code:
        sys.exit(result.output)


def save_featurizer(name: str) -> None:
    terminology = "terminology.tsv" if name.endswith("+umls") else None
    options = ["--terminology", terminology] if terminology else []
    labels = LABEL_OPTIONS if name == "hddm-guided" else []
    directory = f"models/{name}"
    run_command(
        "fit", "notes.csv", "--model", name, "--config", "config.toml", *labels, *options, "--out", directory
    )
    record_model_outputs(directory, terminology)


def record_model_outputs(directory: str, terminology: str | None = None) -> None:
    name = directory.replace("/restricted/", "/")
    options = ["--terminology", terminology] if terminology else []
    run_command("featurize", directory, "scored.csv", *options, "--out", f"expected/{name}.parquet")
    model = load(directory, terminology=terminology)
    if hasattr(model, "parents_"):
        tree = {
            "top_words": model.top_words(4),
            "levels": model.levels_.tolist(),
            "parents": model.parents_.tolist(),
        }
        Path(f"expected/{name}.json").write_text(json.dumps(tree) + "\n", encoding="utf-8")


def save_predictor(name: str, head: str | None = None) -> None:
    directory = f"predictors/{name}-{head}" if head else f"predictors/{name}"
    options = [*LABEL_OPTIONS, "--config", "config.toml", *(["--head", head] if head else [])]
    run_command("train", "notes.csv", "--model", name, *options, "--out", directory)
    run_command("predict", directory, "scored.csv", "--out", f"expected/{directory}.parquet")


def main(output_directory: str) -> None:
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    os.chdir(output_directory)
    write_inputs()
    for name in [*FEATURIZERS, "hddm+umls"]:
        save_featurizer(name)
    for name in CLASSIFIERS:
        save_predictor(name)
    save_predictor("lda", "lightgbm")
    save_predictor("tfidf", "logistic")
    save_predictor("hddm-guided", "logistic-unscaled")
    options = ["--config", "config.toml", "--seeds", "2", "--jobs", "1"]
    run_command("evaluate", "notes.csv", *LABEL_OPTIONS, "--models", "lda,tfidf", *options, "--out", "study")
    run_command("compare", "notes.csv", "--models", "hddm,lda", *options, "--out", "comparison")
    for directory in [
        *Path().glob("study/restricted/results/*/model"),
        *Path().glob("comparison/restricted/fits/*"),
    ]:
        record_model_outputs(directory.as_posix())


if __name__ == "__main__":
    main(*sys.argv[1:])
