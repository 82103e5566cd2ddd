"""The decimals of reported metrics.

An AUC is a count divided by positives x negatives, so its unrounded digits can reveal both class sizes.
"""

from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from clinical_topics.metrics import MACRO

DEFAULT_DECIMALS = 3
SUPPRESSED_DECIMALS = 2  # With 100 positive-negative pairs, every two-decimal value is a possible AUC.
_P_VALUE_COLUMNS = ("p", "p_holm")


@dataclass(frozen=True)
class RoundingPolicy:
    """`decimals` has an entry for each label whose metrics must not be written at full precision."""

    decimals: dict[str, int]
    has_single_macro_label: bool = False  # The macro-average then equals that label's value.

    @classmethod
    def from_labels(cls, labels: pl.DataFrame, macro_labels: tuple[str, ...]) -> Self:
        """Round the `rounded` labels, and a macro-average from which one of them could be derived."""
        rows = labels.filter("rounded")["label", "withheld"].rows()
        decimals = {label: SUPPRESSED_DECIMALS if withheld else DEFAULT_DECIMALS for label, withheld in rows}
        if decimals.keys() & set(macro_labels):
            decimals[MACRO] = max(decimals.get(label, DEFAULT_DECIMALS) for label in macro_labels)
        return cls(decimals, len(macro_labels) == 1)

    def coarsen_for_single_seed(self) -> "RoundingPolicy":
        """Return the policy for per-seed AUCs, whose denominators are not masked by averaging."""
        labels = [label for label in self.decimals if label != MACRO or self.has_single_macro_label]
        return replace(self, decimals=self.decimals | dict.fromkeys(labels, SUPPRESSED_DECIMALS))

    def get_format_spec(self, label: str, sign: str = "") -> str:
        """Return the format specification for the AUCs of `label`."""
        return f"{sign}.{self.decimals.get(label, DEFAULT_DECIMALS)}f"

    def round_table(self, table: pl.DataFrame, exclude: tuple[str, ...] = ()) -> pl.DataFrame:
        """Round the float columns, except `exclude`, by each row's `label`. P-values keep 3 digits.

        If any label is rounded, the others get 3 decimals, so that a file does not mix precisions.
        """
        if not self.decimals:
            return table
        columns = [name for name, dtype in table.schema.items() if dtype.is_float() and name not in exclude]
        label_decimals = [self.decimals.get(label, DEFAULT_DECIMALS) for label in table["label"]]
        return table.with_columns(_round_column(table[name], label_decimals) for name in columns)


def _round_column(column: pl.Series, row_decimals: list[int]) -> pl.Series:
    """Round by Python's formatting, as the HTML report does. Polars rounds some ties differently."""
    is_p_value = column.name in _P_VALUE_COLUMNS
    specs = [f".{DEFAULT_DECIMALS}g" if is_p_value else f".{decimals}f" for decimals in row_decimals]
    values = [value and float(format(value, spec)) for value, spec in zip(column, specs, strict=True)]
    return pl.Series(column.name, values, pl.Float64)
