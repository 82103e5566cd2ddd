"""The names file: a spreadsheet with a row per topic, in which the user renames and hides topics.

Each row carries the id of its fit, because another fit gives the same topic number to another topic.
"""

import hashlib
import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import polars as pl

from clinical_topics.data import TableInput
from clinical_topics.data.parsing.binary_labels import parse_flags
from clinical_topics.data.sources.forms import read_form
from clinical_topics.errors import InputError

if TYPE_CHECKING:
    from clinical_topics.topics.base import TopicModel

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 100


def compute_fit_id(model: "TopicModel") -> str:
    """Hash the topics of `model`. The prefix and suffix keep a spreadsheet from treating it as a number."""
    content = model.components_.tobytes() + json.dumps(model.words_).encode()
    return f"fit-{hashlib.sha256(content).hexdigest()[:12]}x"


def build_names_table(models: Mapping[str, "TopicModel"]) -> pl.DataFrame:
    """Return the rows of a new names file for `models`, with any names that they already have."""
    return pl.concat(
        model.get_topic_info(include_hidden=True).select(
            "topic",
            "name",
            hide=pl.Series(
                ["yes" if is_hidden else None for is_hidden in model.hidden_topics_], dtype=pl.String
            ),
            words=pl.col("words").list.join(", "),
            parent="parent",
            model=pl.lit(model_name),
            fit=pl.lit(compute_fit_id(model)),
        )
        for model_name, model in models.items()
    )


@dataclass(frozen=True)
class NamesFile:
    """The validated `rows` of the names file called `file_name`."""

    file_name: str
    rows: pl.DataFrame = field(repr=False)

    @classmethod
    def read(cls, source: TableInput) -> Self:
        file_name, rows = read_form(source, ["topic", "name", "hide", "fit"], "topic names")
        rows = rows.with_columns(pl.col("topic", "fit").str.to_lowercase())
        is_cross = rows["hide"].str.to_lowercase().is_in(["x", "hide"]).fill_null(False)
        rows = rows.with_columns(is_hidden=is_cross | (parse_flags(rows["hide"]) == 1))
        problems = {
            "has a row with no topic. Restore the cell, or delete the row": pl.col("topic").is_null(),
            "has no fit for {topic}. Restore the cell, or delete the row": pl.col("fit").is_null(),
            "lists {topic} twice. Delete one row": pl.struct("topic", "fit").is_duplicated(),
            "has '{hide}' under hide for {topic}. Write yes or no, or leave it empty": (
                pl.col("hide").is_not_null() & pl.col("is_hidden").is_null()
            ),
        }
        for message, condition in problems.items():
            for row in rows.filter(condition).iter_rows(named=True):
                raise InputError(f"{file_name} {message.format(**row)}.")
        return cls(file_name, rows)

    def apply_to(self, models: Collection["TopicModel"]) -> None:
        """Rename and hide the topics of each of `models` that has rows. At least one must have some."""
        fit_ids = list(map(compute_fit_id, models))
        other_row_count = (~self.rows["fit"].is_in(fit_ids)).sum()
        if other_row_count == len(self.rows):
            raise InputError(
                f"{self.file_name} was written for another fit, whose topic numbers mean other topics. Leave "
                "out --names, or write a new file with `clinical-topics name-topics` and edit that."
            )
        if other_row_count:
            logger.warning(
                f"{other_row_count:,} rows of {self.file_name} are for another fit, and are not applied."
            )
        for model in models:
            self.apply_matching_rows(model)

    def apply_matching_rows(self, model: "TopicModel") -> None:
        """Rename and hide the topics of `model`, if any rows are for its fit."""
        rows = self.rows.filter(fit=compute_fit_id(model))
        if rows.is_empty():
            return
        columns = {topic: column for column, topic in enumerate(model.get_feature_names_out())}
        if unknown_topics := set(rows["topic"]) - columns.keys():
            raise InputError(
                f"{self.file_name} lists '{min(unknown_topics)}', but the topics are topic_0 to "
                f"topic_{len(columns) - 1}. Write your own names in the column 'name'."
            )
        hidden_topics = [columns[topic] for topic in rows.filter("is_hidden")["topic"]]
        if len(hidden_topics) == len(columns):
            raise InputError(f"{self.file_name} hides every topic. Clear at least one cell under hide.")
        # An unedited name stays a default name, so that a display can still omit a term from it.
        default_names = [" ".join(name.split()) for name in model.get_default_topic_names()]
        names = {
            columns[topic]: name
            for topic, name in rows.select("topic", "name").drop_nulls().rows()
            if name != default_names[columns[topic]]
        }
        for topic, name in names.items():
            if len(name) > _MAX_NAME_LENGTH:
                raise InputError(
                    f"{self.file_name} has a name of over {_MAX_NAME_LENGTH} characters for topic_{topic}. "
                    "Shorten it."
                )
        if len(set(names.values()).intersection(default_names)) > len(rows) / 2:
            raise InputError(
                f"{self.file_name} gives most topics the default names of other topics. Some columns were "
                "sorted without the others: undo that."
            )
        model.store_topic_edits(names, hidden_topics)
