"""External validation: test saved predictors on labelled data that they were not trained on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from clinical_topics.classifiers.base import Classifier
from clinical_topics.config import Config, TextConfig
from clinical_topics.data import Dataset, Labels
from clinical_topics.errors import InputError
from clinical_topics.estimators.loading import load
from clinical_topics.model_selection.predefined_split import TEST
from clinical_topics.model_selection.splitter import Split, SplitData, VarianceMethod
from clinical_topics.storage import hash_file, read_manifest
from clinical_topics.storage.manifest import MANIFEST_FILE
from clinical_topics.study.classification.design import ExternalValidation, Study, rename_macro_label
from clinical_topics.study.classification.fit_job import compute_outputs
from clinical_topics.study.classification.mimic_overlap import (
    CAREVUE_METHODS,
    IS_CAREVUE_PAIR,
    build_overlap_criteria,
)
from clinical_topics.study.classification.results import Results, summarise_predictions
from clinical_topics.study.classification.subgroup_variables import resolve_subgroup_columns
from clinical_topics.study.row_selection import (
    Criteria,
    Criterion,
    compute_content_hash,
    find_rows_with_text,
    select_labeled_rows,
)
from clinical_topics.study.split_file import SplitSource, resolve_split
from clinical_topics.study.training_overlap import find_training_rows
from clinical_topics.text.concepts import Mentions

_IS_TEST_ROW = Criterion("In the split file's test part", "outside the test set of the split file")
_IS_NEW = Criterion("New to the predictor", "of a predictor's training patients")
_MAX_LISTED_LABELS = 10


class ExternalSplit:
    """The design of an external validation: every row is in the test set."""

    variance_method: ClassVar[VarianceMethod] = "bootstrap"

    def split(self, data: SplitData) -> Iterator[Split]:
        rows = np.arange(len(data.corpus))
        yield Split(rows[:0], rows[:0], rows)

    def describe(self, unit: str) -> str:
        return f"All {unit}s formed the test set, and nothing was fitted on them."


def validate_predictors(
    dataset: Dataset,
    directories: Sequence[str | PathLike[str]],
    *,
    split: SplitSource = None,
    terminology: str | PathLike[str] | None = None,
    mentions: Mentions | None = None,
    encoder: str | None = None,
    cache: str | PathLike[str] | None = None,
    exclude: Sequence[str] = (),
    new_patients: bool = False,
    subgroups: str | Sequence[str] | None = None,
) -> Results:
    """Score the labels that `dataset` shares with every saved predictor, on the patients new to all of them.

    With a `split`, only its test set is scored. Words in `exclude` are kept out of the report.
    `new_patients` declares that no patient is in the training data, so equal ids are a coincidence.
    `subgroups` names further columns by which to report.
    `terminology`, `mentions` and `encoder` are passed to `load` for the predictors that use them.
    """
    paths = {Path(directory).resolve().name: Path(directory) for directory in directories}
    if not paths or len(paths) < len(directories):
        raise InputError("A predictor is reported under its directory's name, so pass distinctly named ones.")
    manifests = {name: read_manifest(path, "predictor", verify=False) for name, path in paths.items()}
    predictors = _load_predictors(
        paths, manifests, terminology=terminology, mentions=mentions, encoder=encoder
    )
    if dataset.labels is None:
        raise InputError(f"{dataset.source.name} has no labels to test on. Name them with --labels COLUMN.")
    shared_labels = _select_shared_labels(dataset.labels, predictors)
    criteria = _build_criteria(dataset, predictors, split, new_patients)
    source = dataset.source
    if IS_CAREVUE_PAIR in criteria:  # It excludes nobody, so only the Methods section mentions it.
        source = replace(source, methods=f"{source.methods} {CAREVUE_METHODS}".strip())
    selection = select_labeled_rows(replace(dataset, labels=shared_labels, source=source), cache, criteria)

    scores = {}
    probabilities = {}
    thresholds = {}
    is_out_of_vocabulary = np.zeros(len(selection.ids), bool)
    for name, predictor in predictors.items():
        outputs = compute_outputs(predictor, selection.corpus)
        columns = [predictor.labels_.index(label) for label in shared_labels.names]
        scores[name] = outputs.scores[:, columns]
        probabilities[name] = outputs.probabilities[:, columns]
        thresholds[name] = predictor.operating_thresholds_[:, columns]
        is_out_of_vocabulary |= predictor.known_words(selection.corpus) == 0

    predicted_labels = dict.fromkeys(
        label for predictor in predictors.values() for label in predictor.labels_
    )
    validation = ExternalValidation(
        predictors=predictors,
        settings={name: _describe_predictor(paths[name], manifests[name], mentions) for name in paths},
        synthetic=any(manifest.get("synthetic") for manifest in manifests.values()),
        overlap_count=len(selection.excluded_rows[_IS_NEW]),
        out_of_vocabulary_count=int(is_out_of_vocabulary.sum()),
        unpredicted_labels=tuple(label for label in dataset.labels.names if label not in shared_labels.names),
        missing_labels=tuple(label for label in predicted_labels if label not in dataset.labels.names),
    )
    labels = rename_macro_label(shared_labels.select_rows(selection.row_indices))
    splitter = ExternalSplit()
    study = Study(
        **vars(replace(selection, labels=labels)),
        splitter=splitter,
        splits=list(splitter.split(selection.get_split_data())),
        estimators={},
        input_hash=compute_content_hash(selection, labels),
        models=tuple(predictors),
        config=Config(TextConfig(exclude=tuple(exclude))),
        external_validation=validation,
    )
    study = replace(study, subgroup_columns=resolve_subgroup_columns(study, subgroups))
    return summarise_predictions(study, [scores], [probabilities], thresholds=[thresholds])


def _load_predictors(
    paths: dict[str, Path], manifests: dict[str, dict[str, Any]], **options: Any
) -> dict[str, Classifier]:
    """Pass each option to the predictors that use it, or else to all, so that `load` rejects it."""
    used_options = {
        name: options.keys() & {*manifest["settings"], *manifest["settings"]["tokenizer"]}
        for name, manifest in manifests.items()
    }
    unused_options = set(options).difference(*used_options.values())
    return {
        name: load(path, **{option: options[option] for option in used_options[name] | unused_options})
        for name, path in paths.items()
    }


def _describe_predictor(path: Path, manifest: dict[str, Any], mentions: Mentions | None) -> dict[str, Any]:
    description = {
        "manifest_sha256": hash_file(path / MANIFEST_FILE),
        "predictor": manifest["model"],
        "fitted_on": manifest["fitted_on"],
        **manifest["settings"],
    }
    if mentions and "mentions" in description["tokenizer"]:
        description["test_mentions_sha256"] = mentions.hash
    return description


def _build_criteria(
    dataset: Dataset, predictors: dict[str, Classifier], split: SplitSource, new_patients: bool
) -> Criteria:
    """Return the criteria that keep the test rows of `split` on which no predictor was trained."""
    criteria = {}
    is_scored = find_rows_with_text(dataset)
    if predefined_split := resolve_split(split, dataset):
        criteria[_IS_TEST_ROW] = predefined_split.subsets == TEST
        if not criteria[_IS_TEST_ROW].any():
            raise InputError(
                "The split marks none of these patients as test. Check it, or leave out --split."
            )
        is_scored = is_scored & criteria[_IS_TEST_ROW]
    is_trained = find_training_rows(dataset, predictors, new_patients=new_patients)
    if is_scored.any() and is_trained[is_scored].all():
        advice = "" if new_patients else " If the ids only coincide, pass --new-patients."
        raise InputError(
            f"The predictor learned from every patient of {dataset.source.name}, judging by ids and notes, "
            "so its AUC here would be inflated. Pass new data, or leave out --predictor to evaluate on "
            f"splits.{advice}"
        )
    databases = [predictor.fitted_on_.get("database") for predictor in predictors.values()]
    return {**criteria, **build_overlap_criteria(dataset, databases, is_scored), _IS_NEW: ~is_trained}


def _select_shared_labels(labels: Labels, predictors: dict[str, Classifier]) -> Labels:
    columns = [
        column
        for column, name in enumerate(labels.names)
        if all(name in predictor.labels_ for predictor in predictors.values())
    ]
    if not columns:
        listings = "; ".join(
            f"{name} has {_format_labels(model.labels_)}" for name, model in predictors.items()
        )
        raise InputError(
            f"Labels are matched by name, and none matches: the input has {_format_labels(labels.names)}; "
            f"{listings}. Rename the labels, or add a 0/1 column under the predictor's name for each."
        )
    return replace(
        labels, names=tuple(labels.names[column] for column in columns), values=labels.values[:, columns]
    )


def _format_labels(names: Sequence[str]) -> str:
    listing = ", ".join(map(repr, names[:_MAX_LISTED_LABELS]))
    omitted_count = len(names) - _MAX_LISTED_LABELS
    return f"{listing} and {omitted_count} more" if omitted_count > 0 else listing
