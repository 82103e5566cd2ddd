"""The functions of the `name-topics`, `rating-sheet` and `score-sheets` commands."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from clinical_topics.api.fitted_models import resolve_fitted_model
from clinical_topics.api.inputs import PathInput
from clinical_topics.classifiers import Classifier
from clinical_topics.data import TableInput
from clinical_topics.errors import InputError
from clinical_topics.estimators.constraints import is_integer
from clinical_topics.estimators.loading import load
from clinical_topics.report.export import write_csv
from clinical_topics.report.forms import FORM_SUFFIXES, write_form
from clinical_topics.storage import read_manifest, stage_directory, stage_file, write_manifest
from clinical_topics.study.classification.directory import list_topic_model_directories, read_excluded_words
from clinical_topics.topics import TopicModel
from clinical_topics.topics.intrusion import RATINGS, TERM_COLUMNS, draw_key
from clinical_topics.topics.names_file import NamesFile, build_names_table
from clinical_topics.topics.sheet_scores import SheetScores, score_answers

_SHEET_KIND = "rating sheet"
_SCORES_KIND = "sheet scores"
_KEY_FILE = "key.csv"
_SHEET_INSTRUCTIONS = (
    "Each row has five terms of one topic and one term that does not belong. Please work on your own.",
    "Under intruder, choose the term that does not belong. If you are unsure, guess.",
    "Under rating, choose how well the other five make one theme: 1 not at all, 2 partly, 3 clearly.",
)
_NAMES_INSTRUCTIONS = (
    "Change a topic's name, or choose yes under hide. Hiding changes what is displayed, and no score.",
    "Leave the columns topic and fit as they are. You may sort and delete rows.",
)


def write_topic_names(
    model: TopicModel | Classifier | PathInput,
    output_path: PathInput,
    *,
    terminology: PathInput | None = None,
) -> Path:
    """Write a names file, in which to rename and hide topics. Apply it with `names` or `set_topic_names`.

    Parameters
    ----------
    model : TopicModel, Classifier or path
        A fitted topic model or a predictor that has one, or the directory of either, or that of a study.
    output_path : path
        A new .xlsx or .csv file. An existing file is never replaced.
    terminology : path, optional
        The terminology of a saved model that maps concepts.

    Returns
    -------
    Path
        The file.

    Notes
    -----
    Edit `name` (up to 100 characters; empty keeps the default) and `hide`. The children of a hidden topic
    move up to its nearest visible ancestor. Leave `topic` and `fit` unchanged. Other columns are not read,
    and rows may be sorted or deleted. A study's file names the topics of seed 0, which its report shows.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import LDA
    >>> model = LDA(2).fit(["cough", "stent"] * 20)
    >>> sorted(pl.read_csv(write_topic_names(model, "names.csv"))["name"])
    ['cough', 'stent']
    """
    path = Path(output_path)
    if path.suffix.lower() not in FORM_SUFFIXES:
        raise InputError(f"The names file must end in {' or '.join(FORM_SUFFIXES)}, not '{path.name}'.")
    if path.exists():
        raise InputError(f"{path} exists and may have your edits. It was not modified: choose another name.")
    table = build_names_table(_resolve_topic_models(model, terminology))
    with stage_file(path) as staged_path:
        write_form(table, staged_path, {"name": (), "hide": ("yes", "no")}, _NAMES_INSTRUCTIONS)
    return path


def write_rating_sheet(
    model: TopicModel | Classifier | PathInput,
    output_directory: PathInput,
    *,
    topics: int = 50,
    seed: int = 0,
    names: PathInput | None = None,
    terminology: PathInput | None = None,
) -> Path:
    """Write a word-intrusion and rating sheet for clinicians, and its key.

    Parameters
    ----------
    model : TopicModel, Classifier or path
        As for `write_topic_names`. A study's topic models share one sheet, which does not identify them.
    output_directory : path
        Receives sheet.xlsx, to send to each rater, and key.csv, to keep. Another key is never replaced.
    topics : int, default=50
        The maximum number of topics per model. They are drawn at random.
    seed : int, default=0
        The random seed of the topics, the intruders and their order.
    names : path, optional
        A names file for a saved model. Its hidden topics are omitted.
    terminology : path, optional
        The terminology of a saved model that maps concepts.

    Returns
    -------
    Path
        The sheet.

    Notes
    -----
    An intruder is a top term of another topic that is improbable in this one. A topic is omitted if it is
    hidden, has under five terms that 11 patients use, or has no possible intruder.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> texts = ["cough, sputum, wheeze, fever, asthma", "angina, stent, troponin, aspirin, statin"] * 20
    >>> write_rating_sheet(LDA(2).fit(texts), "review").name
    'sheet.xlsx'
    """
    for name, value, minimum in ("topics", topics, 1), ("seed", seed, 0):
        if not is_integer(value, minimum):
            raise InputError(f"--{name} must be an integer of at least {minimum}, not {value!r}.")
    if names is not None and not isinstance(model, str | PathLike):
        raise InputError("names applies to a saved model. Pass its directory, or use set_topic_names.")
    models = _resolve_topic_models(model, terminology)
    if names is not None:
        NamesFile.read(names).apply_to(models.values())
    key = draw_key(models, topics, seed)
    sheet = key.select("item", *TERM_COLUMNS, intruder=None, rating=None)
    inputs: dict[str, Any] = {"intruder": slice(1, 1 + len(TERM_COLUMNS)), "rating": RATINGS}
    synthetic = any(each.provenance_.get("synthetic") for each in models.values())
    notices = ["These topics are from synthetic notes."] if synthetic else []
    with stage_directory(Path(output_directory), _SHEET_KIND) as directory:
        write_form(sheet, directory / "sheet.xlsx", inputs, [*_SHEET_INSTRUCTIONS, *notices])
        write_form(key, directory / _KEY_FILE, {}, ())
        _reject_replaced_key(Path(output_directory, _KEY_FILE), directory / _KEY_FILE)
        write_manifest(directory, _SHEET_KIND, topics=topics, seed=seed, synthetic=synthetic)
    return Path(output_directory, "sheet.xlsx")


def _reject_replaced_key(path: Path, staged_path: Path) -> None:
    """Raise if `path` has another key than `staged_path`: raters may already have its sheet."""
    if path.is_file() and path.read_bytes() != staged_path.read_bytes():
        raise InputError(
            f"{path} is the key of another sheet, whose returned copies cannot be scored without it. It was "
            "not modified: choose another output directory, or delete this one if no rater has its sheet."
        )


def score_rating_sheets(
    key: PathInput, sheets: TableInput | Sequence[TableInput], output_directory: PathInput | None = None
) -> SheetScores:
    """Score the returned copies of a rating sheet: model precision, mean rating and agreement.

    Parameters
    ----------
    key : path
        The key.csv that `write_rating_sheet` wrote, or its directory.
    sheets : path or DataFrame, or a list of them
        One .xlsx or .csv file per rater. Rows may be in any order, unanswered or deleted, and an intruder may
        be given by its text or its number. A sheet from another key is an error, and two sheets with
        identical answers give a warning.
    output_directory : path, optional
        Receives summary.csv and topics.csv.

    Returns
    -------
    SheetScores
        The tables `summary`, with a row per model, and `topics`.

    Notes
    -----
    Precision is averaged over topics. Its interval and one-sided P value are Clopper-Pearson's, with a sample
    size reduced for the correlation between answers to one topic. The mean rating has a t interval.
    Krippendorff's alpha is nominal for the chosen term, and ordinal for the rating.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import LDA
    >>> texts = ["cough, sputum, wheeze, fever, asthma", "angina, stent, troponin, aspirin, statin"] * 20
    >>> key = write_rating_sheet(LDA(2).fit(texts), "review").with_name("key.csv")
    >>> sheet = pl.read_csv(key).with_columns(intruder="answer", rating=3)
    >>> score_rating_sheets(key, [sheet]).summary["precision", "rating"].row(0)
    (1.0, 3.0)
    """
    sheet_list: list[Any] = list(sheets) if isinstance(sheets, list | tuple | Iterator) else [sheets]
    if not sheet_list:
        raise InputError("sheets is empty. Give each rater's file.")
    paths = [Path(sheet).resolve() for sheet in sheet_list if isinstance(sheet, str | PathLike)]
    if repeated_paths := [path for path in paths if paths.count(path) > 1]:
        raise InputError(f"{repeated_paths[0].name} is given twice. Give each rater's file once.")
    scores = score_answers(Path(key, _KEY_FILE) if Path(key).is_dir() else Path(key), sheet_list)
    if output_directory is not None:
        with stage_directory(Path(output_directory), _SCORES_KIND) as directory:
            write_csv(scores.summary, directory / "summary.csv")
            write_csv(scores.topics, directory / "topics.csv", include_bom=True)
            write_manifest(directory, _SCORES_KIND, sheet_count=len(sheet_list))
    return scores


def _resolve_topic_models(source: Any, terminology: PathInput | None) -> dict[str, TopicModel]:
    """Return by name the topic model of a model or predictor, or those of a study's report."""
    kind = "predictor" if getattr(source, "kind", None) == "predictor" else "model"
    if isinstance(source, str | PathLike):
        kind = read_manifest(Path(source), ("model", "predictor", "study"), verify=False)["kind"]
    if kind == "study":
        models = {}
        for name, directory in list_topic_model_directories(Path(source)).items():
            maps_concepts = "terminology" in read_manifest(directory, "model")["settings"]["tokenizer"]
            models[name] = load(directory, terminology=terminology if maps_concepts else None)
            models[name].hide_words(read_excluded_words(Path(source)))
    else:
        model = resolve_fitted_model(source, kind, terminology=terminology)
        models = {model.name: model.get_topic_model() if kind == "predictor" else model}
    topic_models = {name: model for name, model in models.items() if isinstance(model, TopicModel)}
    if not topic_models:
        raise InputError(f"The {kind} has no topics. Fit hddm or lda.")
    return topic_models
