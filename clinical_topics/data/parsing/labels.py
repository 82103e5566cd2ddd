"""Parse labels from a list column, a class column or several 0/1 columns. Errors never quote a cell."""

import ast
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clinical_topics.data.dataset import Labels
from clinical_topics.data.parsing.binary_labels import (
    binarize_classes,
    binarize_one_class,
    orient_flags,
    parse_flags,
    reject_outliers,
)
from clinical_topics.data.parsing.cells import (
    MISSING_MARKERS,
    get_first_row_number,
    normalize_values,
    strip_values,
)
from clinical_topics.errors import InputError

MAX_LABEL_COUNT = 2000
MAX_NAME_LENGTH = 300

# A list as JSON, Python, NumPy (which omits the commas), R or PostgreSQL writes it.
_BRACKETED_PATTERN = r"(?s)^(?:\[.*\]|\{.*\}|c?\((?:['\"].*)?\))$"
_QUOTED_LIST_PATTERN = r"""^c?[\[{(]\s*['"]"""
_QUOTED_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_UNQUOTED_ITEM = r"""[^\s,;|'"\[\]{}()]+"""
_ITEMS = re.compile(rf"\s*+(?:(?:{_QUOTED_ITEM})\s*+,?\s*+|{_UNQUOTED_ITEM}\s*+(?:,\s*+|$))*+|[\d\s]*")


def parse_labels(
    columns: pl.DataFrame,
    separator: str | None = None,
    positive_label: str | None = None,
    predictor_labels: Collection[str] = (),
    *,
    is_sample: bool = False,
) -> Labels:
    """Parse the labels in `columns`. The other parameters are those of `read_dataset`.

    If `is_sample`, the rows may lack some of the classes that `predictor_labels` were trained on.
    """
    if columns.width > MAX_LABEL_COUNT:
        raise InputError(f"There may be up to {MAX_LABEL_COUNT:,} labels. Pass --labels the most frequent.")
    if columns.width > 1:
        values = np.column_stack([_parse_flag_column(column) for column in columns])
        labels = Labels("multi-label", tuple(columns.columns), values)
    elif is_sample and (
        matched_labels := _match_predictor_labels(columns.to_series(), positive_label, predictor_labels)
    ):
        return matched_labels
    else:
        labels = _parse_single_column(columns.to_series(), separator)
        if is_sample and labels.kind == "multi-label" and set(labels.names) < set(predictor_labels):
            labels = _add_absent_labels(labels, tuple(predictor_labels), columns.to_series())
    has_both_classes = (labels.values == 1).any(axis=0) & (labels.values == 0).any(axis=0)
    if not (is_sample or has_both_classes.any()):
        raise InputError(
            f"There is only one class, or none, in {', '.join(map(repr, columns.columns))}. A label needs "
            "positive and negative rows. A blank means unknown: write 0 for no."
        )
    if labels.kind == "multi-class" and len(labels.names) == 2:
        return binarize_classes(labels, columns.columns[0], positive_label, predictor_labels)
    if positive_label is None:
        return labels
    if labels.kind != "binary":
        raise InputError(
            f"--positive-label needs one column of two classes, but the labels are {labels.kind}, with "
            f"{len(labels.names)} names. Omit it, or recode the labels."
        )
    return orient_flags(labels, positive_label)


def encode_label_lists(lists: pl.Series, names: Sequence[str]) -> NDArray[np.float32]:
    """Return the indicator matrix of `lists`, with a column for each of `names`. A null list gives NaN."""
    pairs = lists.to_frame("name").with_row_index("row").explode("name").filter(pl.col("name").is_in(names))
    values = np.zeros((len(lists), len(names)), np.float32)
    values[pairs["row"].to_numpy(), pairs["name"].cast(pl.Enum(names)).to_physical().to_numpy()] = 1
    values[lists.is_null().to_numpy()] = np.nan
    return values


def _match_predictor_labels(
    column: pl.Series, positive_label: str | None, predictor_labels: Collection[str]
) -> Labels | None:
    """Read `column` as the classes of a predictor, or return None if it holds other values."""
    if column.dtype.is_nested() or column.name in predictor_labels:
        return None
    cells = normalize_values(column)
    classes = set(cells.drop_nulls())
    if len(classes) == 1 and (labels := binarize_one_class(cells, positive_label, predictor_labels)):
        return labels
    if classes and positive_label is None and len(predictor_labels) > 1:
        for spellings in strip_values(column), cells:
            if set(spellings.drop_nulls()) <= set(predictor_labels):
                names = tuple(predictor_labels)
                return Labels("multi-class", names, encode_label_lists(_wrap_in_lists(spellings), names))
    return None


def _add_absent_labels(labels: Labels, names: tuple[str, ...], column: pl.Series) -> Labels:
    """Extend the `labels` of the list `column` to `names`. A label that no row lists is negative."""
    values = np.zeros((len(column), len(names)), np.float32)
    values[:, [names.index(name) for name in labels.names]] = labels.values
    is_unknown = column.is_null() if column.dtype.is_nested() else strip_values(column).is_null()
    values[is_unknown.to_numpy()] = np.nan
    return Labels(labels.kind, names, values)


def _wrap_in_lists(cells: pl.Series) -> pl.Series:
    return pl.select(pl.when(cells.is_not_null()).then(pl.concat_list(cells))).to_series().alias(cells.name)


def _parse_single_column(column: pl.Series, separator: str | None) -> Labels:
    if column.dtype in (pl.List, pl.Array):
        return _parse_list_column(column)
    cells = strip_values(column)
    if cells.str.contains(r"^-?\d+(\.0)?$").all():  # Otherwise they may be codes, and 250.0 is not 250.00.
        cells = normalize_values(cells)
    has_lists = cells.str.contains(_QUOTED_LIST_PATTERN).any() or cells.str.contains(_BRACKETED_PATTERN).all()
    if separator and separator != "none":
        return _parse_list_column(_decode_lists(cells) if has_lists else _split_cells(cells, separator))
    flags = parse_flags(cells)
    if flags.null_count() == cells.null_count():
        return Labels("binary", (column.name,), flags.to_numpy(writable=True)[:, None])
    if not separator:
        if has_lists or "[]" in cells:
            return _parse_list_column(_decode_lists(cells))
        _reject_joined_labels(cells)
    classes = _parse_class_column(cells)
    if not separator:
        reject_outliers(cells)
    return classes


def _parse_flag_column(column: pl.Series) -> NDArray[np.float32]:
    cells = strip_values(column)
    flags = parse_flags(cells)
    if (is_invalid := flags.is_null() & cells.is_not_null()).any():
        raise InputError(
            f"Row {get_first_row_number(is_invalid)} of column '{column.name}' is not 0/1, yes/no, "
            "true/false or blank, as each of several label columns must be. Correct it, or pass it alone."
        )
    return flags.to_numpy()


def _parse_class_column(cells: pl.Series) -> Labels:
    lists = _wrap_in_lists(cells)
    names = _collect_names(lists)
    if len(names) > max(20, cells.count() / 2):
        raise InputError(
            f"Column '{cells.name}' has {len(names)} distinct values in {cells.count()} rows, so they are "
            "not classes. Name another column with --labels, or bin its values into a few classes."
        )
    return Labels("multi-class", names, encode_label_lists(lists, names))


def _parse_list_column(column: pl.Series) -> Labels:
    if column.explode().dtype.is_nested():
        raise InputError(f"The lists in column '{column.name}' must hold the names of labels.")
    lists = column.cast(pl.List(pl.String)).list.eval(pl.element().str.strip_chars())
    lengths = set(lists.list.len().drop_nulls())
    lists = lists.list.filter(~pl.element().is_in(MISSING_MARKERS))
    names = _collect_names(lists)
    if (
        len(lengths) == 1
        and min(lengths) > 1
        and not parse_flags(pl.Series(names, dtype=pl.String)).has_nulls()
    ):
        raise InputError(
            f"The lists in column '{column.name}' are 0/1 flags, which do not name the labels. "
            "List the names of a row's labels, or give each label a 0/1 column."
        )
    return Labels("multi-label", names, encode_label_lists(lists, names))


def _collect_names(lists: pl.Series) -> tuple[str, ...]:
    """Return the distinct names in `lists` in natural order: `2-3` before `10-14`."""
    names = [name for name in lists.explode().unique(maintain_order=True) if name]
    if len(names) > MAX_LABEL_COUNT or any(len(name) > MAX_NAME_LENGTH for name in names):
        raise InputError(
            f"Column '{lists.name}' does not hold labels: there may be up to {MAX_LABEL_COUNT:,}, each of up "
            f"to {MAX_NAME_LENGTH} characters. Name another column with --labels, or keep the most frequent."
        )
    spellings: dict[str, str] = {}
    for name in names:
        normalized_name = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if (other := spellings.setdefault(normalized_name, name)) != name:
            rows = [get_first_row_number(lists.list.contains(spelling)) for spelling in (other, name)]
            raise InputError(
                f"Rows {rows[0]} and {rows[1]} of column '{lists.name}' spell a label in two ways "
                "(case, spaces, accents or a full stop). Spell it one way."
            )
    return tuple(sorted(names, key=_make_sort_key))


def _make_sort_key(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name.casefold()), name


def _split_cells(cells: pl.Series, separator: str) -> pl.Series:
    lists = cells.replace("[]", "").str.split(separator).list.eval(pl.element().str.strip_chars())
    names = _collect_names(lists)
    for name in names:
        items = [item.strip() for item in re.split(r"[;|,\n]", name)]
        if len(items) > 1 and all(item in names for item in items):
            raise InputError(
                f"Row {get_first_row_number(lists.list.contains(name))} of column '{cells.name}' joins "
                f'labels by something other than {separator!r}. Use one separator, or lists like ["a", "b"].'
            )
    return lists


def _decode_lists(cells: pl.Series) -> pl.Series:
    lists: dict[str | None, list[str] | None] = {None: None}
    for cell in cells.drop_nulls().unique(maintain_order=True):
        try:
            lists[cell] = _decode_list(cell)
        except ValueError, SyntaxError:
            raise InputError(
                f"Column '{cells.name}' holds lists, but row {get_first_row_number(cells == cell)} is not a "
                'list of names. Write ["first", "second"], [] for no labels, or nothing for unknown.'
            ) from None
    return pl.Series(cells.name, [lists[cell] for cell in cells], pl.List(pl.String))


def _decode_list(cell: str) -> list[str]:
    content = cell.removeprefix("c")[1:-1]
    if not (re.match(_BRACKETED_PATTERN, cell) and _ITEMS.fullmatch(content)):
        raise ValueError("The cell is not a list.")
    items = re.findall(f"{_QUOTED_ITEM}|{_UNQUOTED_ITEM}", content)
    return [
        json.loads(item) if item[0] == '"' else ast.literal_eval(item) if item[0] == "'" else item
        for item in items
        if item != "None"
    ]


def _reject_joined_labels(cells: pl.Series) -> None:
    """Reject a class that splits into other classes or, at an unambiguous separator, into their items."""
    classes = dict.fromkeys(cells.drop_nulls().unique(maintain_order=True))
    for separator in ";|,\n/+ ":
        items_by_class = {name: {item.strip() for item in name.split(separator)} - {""} for name in classes}
        item_counts = Counter(item for items in items_by_class.values() for item in items)
        for name, items in items_by_class.items():
            class_count = sum(item in classes for item in items)
            if separator in " /+":  # These are also common within one class name.
                is_joined = class_count == len(items) > 1
            else:
                is_joined = class_count > 1 or (
                    len(items) > 1 and all(item_counts[item] > 1 for item in items)
                )
            if is_joined:
                raise InputError(
                    f"Row {get_first_row_number(cells == name)} of column '{cells.name}' looks like several "
                    f"labels joined by {separator!r}. If so, pass --label-separator {separator!r} or write "
                    'lists such as ["a", "b"]. If each cell is one class, pass --label-separator none.'
                )
