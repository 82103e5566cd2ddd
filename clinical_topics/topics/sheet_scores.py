"""Read the returned word-intrusion and rating sheets, and score them against their key."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.data import TableInput
from clinical_topics.data.sources.forms import read_form
from clinical_topics.errors import InputError
from clinical_topics.metrics.agreement import compute_krippendorff_alpha, estimate_mean, estimate_proportion
from clinical_topics.topics.intrusion import RATINGS, TERM_COLUMNS

logger = logging.getLogger(__name__)

CHANCE_PRECISION = 1 / len(TERM_COLUMNS)
_MAX_ALTERED_TERMS = 2  # A spreadsheet may rewrite a term that looks like a date or a Boolean.
_INTEGER_PATTERN = re.compile(r"(\d)(?:[.,]0*)?")


@dataclass(frozen=True)
class SheetScores:
    """The scores of returned sheets. A null is undefined, such as the agreement of one rater.

    Attributes
    ----------
    summary : polars.DataFrame
        One row per model: `raters`, `topics` and `answers` count the intrusion answers. `precision` is the
        proportion of them that found the intruder, with `precision_low`, `precision_high`, `chance` and a
        one-sided `p_value`. Then `rating`, its interval, and Krippendorff's alpha of each question.
    topics : polars.DataFrame
        One row per item: `model`, `topic`, `terms`, `intruder`, `answers`, `precision`, `ratings`, `rating`.
    """

    summary: pl.DataFrame
    topics: pl.DataFrame


def score_answers(key_path: Path, sheets: Sequence[TableInput]) -> SheetScores:
    """Score `sheets`, one per rater, against the key file at `key_path`."""
    _, key = read_form(key_path, ["item", *TERM_COLUMNS, "answer", "model", "topic"], "a key")
    answers = np.array([_parse_integer(cell) for cell in key["answer"]])
    is_complete = not key.null_count().sum_horizontal().item() and key["item"].is_unique().all()
    if not is_complete or not np.isin(answers, range(1, len(TERM_COLUMNS) + 1)).all():
        raise InputError(f"{key_path.name} was edited. Write it again with the same model and options.")
    sheet_answers = [_read_sheet(sheet, key) for sheet in sheets]
    _log_identical_sheets(sheet_answers)
    choices, ratings = np.stack(sheet_answers, axis=2)
    is_correct = np.where(np.isnan(choices), np.nan, choices == answers[:, None])
    summary = []
    for model in key["model"].unique().sort():
        rows = (key["model"] == model).to_numpy()
        summary.append({"model": model} | _summarize_model(choices[rows], is_correct[rows], ratings[rows]))
    terms = key.select(pl.concat_list(TERM_COLUMNS)).to_series()
    topics = key.select("model", "topic").with_columns(
        terms=terms.list.join("; "),
        intruder=terms.list.get(pl.Series(answers - 1).cast(int)),
        answers=np.isfinite(choices).sum(axis=1),
        precision=pl.DataFrame(is_correct, orient="row").fill_nan(None).mean_horizontal(),
        ratings=np.isfinite(ratings).sum(axis=1),
        rating=pl.DataFrame(ratings, orient="row").fill_nan(None).mean_horizontal(),
    )
    topic_number = pl.col("topic").str.extract(r"(\d+)").cast(int)
    return SheetScores(pl.DataFrame(summary).fill_nan(None), topics.sort("model", topic_number))


def _log_identical_sheets(sheet_answers: Sequence[NDArray]) -> None:
    """Warn of sheets with the same answers: a copy would count as a rater, and inflate the agreement."""
    first_numbers: dict[bytes, int] = {}
    for number, answers in enumerate(sheet_answers, 1):
        if (first_number := first_numbers.setdefault(answers.tobytes(), number)) != number:
            logger.warning(
                f"Sheets {first_number} and {number}, in the order given, have identical answers. They are "
                "scored as two raters: if one is a copy, leave it out."
            )


def _summarize_model(choices: NDArray, is_correct: NDArray, ratings: NDArray) -> dict[str, Any]:
    is_answered = np.isfinite(choices)
    precision, low, high, p_value = map(float, estimate_proportion(is_correct, CHANCE_PRECISION))
    rating, rating_low, rating_high = np.clip(estimate_mean(ratings), min(RATINGS), max(RATINGS)).tolist()
    return {
        "raters": int(is_answered.any(axis=0).sum()),
        "topics": int(is_answered.any(axis=1).sum()),
        "answers": int(is_answered.sum()),
        "precision": precision,
        "precision_low": low,
        "precision_high": high,
        "chance": CHANCE_PRECISION,
        "p_value": p_value,
        "rating": rating,
        "rating_low": rating_low,
        "rating_high": rating_high,
        "intruder_alpha": compute_krippendorff_alpha(choices, is_ordinal=False),
        "rating_alpha": compute_krippendorff_alpha(ratings, is_ordinal=True),
    }


def _read_sheet(sheet: TableInput, key: pl.DataFrame) -> NDArray[np.float64]:
    """Return the chosen term's position (row 0) and the rating (row 1) of each item of `key`, or NaN."""
    name, rows = read_form(sheet, ["item", *TERM_COLUMNS, "intruder", "rating"], "a rating sheet")
    indices = {item: index for index, item in enumerate(key["item"])}
    key_terms = key[TERM_COLUMNS].rows()
    answers = np.full((2, len(key)), np.nan)
    seen_items = set()
    for item, *terms, intruder, rating in rows.rows():
        if item is None:
            raise InputError(f"{name} has a row with no item. Restore the cell, or delete the row.")
        if item not in indices:
            raise InputError(
                f"{name} has the item '{item[:20]}', which the key lacks. Use the key that was written with "
                "this sheet, and keep the column 'item' as it was."
            )
        if item in seen_items:
            raise InputError(f"{name} has {item} twice. Keep each rater's answers in a file of their own.")
        seen_items.add(item)
        expected_terms = [term.casefold() for term in key_terms[indices[item]]]
        terms = [(term or "").casefold() for term in terms]
        if sum(map(str.__ne__, terms, expected_terms)) > _MAX_ALTERED_TERMS:
            raise InputError(
                f"The terms of {item} in {name} are not those of the key. Some columns were sorted or moved "
                "without the others: undo that."
            )
        if intruder is not None:
            position = _find_position(intruder, terms) or _find_position(intruder, expected_terms)
            if position is None:
                raise InputError(
                    f"The intruder of {item} in {name} is '{intruder[:40]}'. It must be one term of that "
                    f"row, its number from 1 to {len(terms)}, or empty. "
                    "If a column was sorted alone, undo that."
                )
            answers[0, indices[item]] = position
        if rating is not None:
            if _parse_integer(rating) not in RATINGS:
                raise InputError(
                    f"The rating of {item} in {name} is '{rating[:40]}'. It must be a whole number from "
                    f"{min(RATINGS)} to {max(RATINGS)}, or empty."
                )
            answers[1, indices[item]] = _parse_integer(rating)
    if np.isnan(answers).all():
        raise InputError(f"{name} has no answers. Leave it out, or ask for the saved copy.")
    return answers


def _find_position(cell: str, terms: list[str]) -> int | None:
    """Return the position, from 1, of the term that `cell` gives by its text or its number."""
    if cell.casefold() in terms:
        return terms.index(cell.casefold()) + 1
    number = _parse_integer(cell)
    return number if number in range(1, len(terms) + 1) else None


def _parse_integer(cell: str | None) -> int | None:
    match = _INTEGER_PATTERN.fullmatch(cell or "")
    return int(match[1]) if match else None
