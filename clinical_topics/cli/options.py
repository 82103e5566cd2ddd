"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clinical_topics.errors import InputError

Input = Annotated[
    Path,
    Argument(
        metavar="INPUT",
        help="A cohort directory, a table (CSV, Parquet, Excel, Stata, SAS...) or a directory of .txt files.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A directory that `fit` wrote.")]
Predictor = Annotated[Path, Argument(metavar="PREDICTOR", help="A directory that `train` wrote.")]
ModelName = Annotated[str, Option(help="The model's name.")]
OutputFile = Annotated[Path, Option(help="The Parquet file to write.")]
Seed = Annotated[int, Option(min=0, help="The random seed. The same seed gives the same model.")]
Head = Annotated[
    str | None,
    Option(
        help="The classifier on the features: logistic, logistic-unscaled or lightgbm.",
        show_default="logistic",
    ),
]
Cache = Annotated[
    Path | None,
    Option(help="A directory that keeps the notes' embeddings between runs. Protect it like the notes."),
]
Encoder = Annotated[
    str | None, Option(help="The model's encoder if it has moved, or these texts' file of vectors.")
]
Keep = Annotated[
    list[str] | None, Option(help="Columns to copy beside the id (repeat the option, or use commas).")
]
Terminology = Annotated[
    Path | None,
    Option(help="For NAME+umls: a UMLS directory, an OBO or JSONL file, or a table of concept and alias."),
]
Names = Annotated[
    Path | None, Option(help="A file from `name-topics` that you edited, to rename and hide topics.")
]
Device = Annotated[
    str | None,
    Option(
        help="The device to train on: cpu, cuda or cuda:N.",
        show_default="CUDA if present, but the CPU for topic models",
    ),
]
Config = Annotated[Path | None, Option(help="A TOML file of further settings, or 'paper' for the papers'.")]
SplitFile = Annotated[
    Path | None,
    Option(help="A table of patient and part (train, validation, test). Models fit only its training set."),
]
Jobs = Annotated[
    int | None, Option(min=1, help="The maximum number of concurrent fits.", show_default="the usable cores")
]
Scheduler = Annotated[
    str | None, Option(help="Run the fits on a Dask cluster, as in tls://host:8786.", metavar="ADDRESS")
]


def parse_topics(value: str) -> int | list[int]:
    """Parse the value of --topics: one integer, or a comma-separated integer for each level."""
    try:
        sizes = [int(size) for size in value.split(",")]
    except ValueError:
        raise InputError(
            f"--topics takes whole numbers with commas between, such as 16,32,64, not '{value}'."
        ) from None
    return sizes[0] if len(sizes) == 1 else sizes
