"""The `fit` and `train` commands."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import stdout
from clinical_topics.cli.progress import show_status


def run_fit(
    context: Context,
    source: options.Input,
    out: Annotated[Path, Option(help="The directory to save the model in.")],
    model: options.ModelName = "hddm",
    topics: Annotated[
        str | None, Option(help="The number of topics, or one number for each level, as in 16,32,64.")
    ] = None,
    seed: options.Seed = 0,
    split: options.SplitFile = None,
    device: options.Device = None,
    terminology: options.Terminology = None,
    config: options.Config = None,
    cache: options.Cache = None,
) -> None:
    """Fit a topic model, or TF-IDF, on every document or on a split's training set, and save it."""
    with show_status(f"Fitting {model}"):
        featurizer = ct.fit_featurizer(
            source,
            model,
            output_directory=out,
            topics=None if topics is None else options.parse_topics(topics),
            seed=seed,
            split=split,
            device=device,
            terminology=terminology,
            config=config,
            cache=cache,
            **context.obj,
        )
    document_count = featurizer.fitted_on_["documents"]
    stdout.print(
        f"Fitted {model} on {document_count:,} documents: {len(featurizer.words_):,} words, "
        f"{len(featurizer.get_feature_names_out()):,} features. Saved in {out}"
    )
    if "outliers" in featurizer.fitted_on_:
        proportion = featurizer.fitted_on_["outliers"] / document_count
        stdout.print(f"{proportion:.0%} of them were in no cluster. They still get features.")


def run_train(
    context: Context,
    source: options.Input,
    out: Annotated[Path, Option(help="The directory to save the predictor in.")],
    model: options.ModelName = "hddm",
    head: options.Head = None,
    seed: options.Seed = 0,
    split: options.SplitFile = None,
    device: options.Device = None,
    terminology: options.Terminology = None,
    config: options.Config = None,
    cache: options.Cache = None,
) -> None:
    """Fit a predictor of the labels and save it. A tenth of the patients tunes and calibrates it."""
    with show_status(f"Training {model}"):
        predictor = ct.train_classifier(
            source,
            model,
            output_directory=out,
            head=head,
            seed=seed,
            split=split,
            device=device,
            terminology=terminology,
            config=config,
            cache=cache,
            **context.obj,
        )
    stdout.print(
        f"Trained {model} on {predictor.fitted_on_['documents']:,} documents, and calibrated it on "
        f"{predictor.fitted_on_['validation_documents']:,}. Saved in {out}"
    )
