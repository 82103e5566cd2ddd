"""Parse binary labels, select their positive class, and reject outliers that would add a third class."""

import logging
from collections import Counter
from collections.abc import Collection

import polars as pl

from clinical_topics.data.dataset import Labels
from clinical_topics.data.parsing.cells import PLACEHOLDER_PATTERN, get_first_row_number, normalize_values
from clinical_topics.errors import InputError

logger = logging.getLogger(__name__)

_TRUE_VALUES = ["1", "1,0", "1,00", "true", "t", "yes", "y", "positive", "pos", "present", "checked"]
_FALSE_VALUES = ["0", "0,0", "0,00", "false", "f", "no", "n", "negative", "neg", "absent", "unchecked"]
_TRUE_VALUES += ["wahr", "vrai", "verdadero"]  # Excel saves TRUE and FALSE in its own language.
_FALSE_VALUES += ["falsch", "faux", "falso"]
_FLAGS = dict.fromkeys(_TRUE_VALUES, 1.0) | dict.fromkeys(_FALSE_VALUES, 0.0)
_MAX_OUTLIER_COUNT = 10
_MISSING_CODE_PATTERN = r"^(-\d+|9*[789]|7+|8+)$"  # Survey and registry codes for a missing value.


def parse_flags(cells: pl.Series) -> pl.Series:
    """Return 1 for each spelling of yes, 0 for each spelling of no, and null for any other cell."""
    return (
        normalize_values(cells)
        .str.to_lowercase()
        .replace_strict(_FLAGS, default=None, return_dtype=pl.Float32)
    )


def binarize_classes(
    classes: Labels, column: str, positive_label: str | None, predictor_labels: Collection[str]
) -> Labels:
    """Convert two one-hot classes to one label, named `column=positive class`. Prevalence is ignored."""
    names = pl.Series(classes.names)
    is_predicted = (f"{column}=" + names).is_in(list(predictor_labels))
    if positive_label is not None:
        positive_name = normalize_values(pl.Series([str(positive_label)])).str.to_lowercase()
        is_positive = normalize_values(names).str.to_lowercase() == positive_name
    elif is_predicted.any():
        is_positive = is_predicted
    else:
        # Only -1/1 is conventional: 1/2 often means yes/no, and 0/-1 means no/yes.
        is_positive = (names == "1") & (names.reverse() == "-1")
    if is_positive.sum() != 1:
        received = "" if positive_label is None else f", not '{positive_label}'"
        raise InputError(
            f"Column '{column}' has two classes{_format_classes(classes)}. Pass --positive-label with "
            f"the one that is the event to predict{received}."
        )
    index = is_positive.arg_true()[0]
    return Labels("binary", (f"{column}={names[index]}",), classes.values[:, [index]])


def binarize_one_class(
    cells: pl.Series, positive_label: str | None, predictor_labels: Collection[str]
) -> Labels | None:
    """Convert `cells`, which have one class, to the predictor's label `column=positive class`, if any."""
    prefix = f"{cells.name}="
    name = next((name for name in predictor_labels if name.startswith(prefix)), None)
    if name is None:
        return None
    positive_class = name.removeprefix(prefix)
    if positive_label is not None and not _is_same_class(str(positive_label), positive_class):
        return None
    is_positive = _is_same_class(cells.drop_nulls()[0], positive_class)
    if not is_positive:
        logger.warning(f"No row of column '{cells.name}' is '{positive_class}', so all are read as negative.")
    values = cells.is_not_null().replace_strict({True: float(is_positive)}, default=None).cast(pl.Float32)
    return Labels("binary", (name,), values.to_numpy(writable=True)[:, None])


def _is_same_class(first: str, second: str) -> bool:
    """Compare two classes, ignoring case, number format and the spelling of yes and no."""
    classes = normalize_values(pl.Series([first, second])).str.to_lowercase()
    return parse_flags(classes).cast(pl.String).fill_null(classes).n_unique() == 1


def _format_classes(classes: Labels) -> str:
    """List the classes, unless one could be note text because the wrong column was named."""
    if any(len(name.split()) > 3 for name in classes.names):
        return ""
    return f", '{classes.names[0]}' and '{classes.names[1]}'"


def orient_flags(labels: Labels, positive_label: str) -> Labels:
    """Invert a yes/no label if `positive_label` spells no, and rename it, since predictors match by name."""
    flag = parse_flags(pl.Series([str(positive_label)])).item()
    if flag is None:
        raise InputError(
            f"Column '{labels.names[0]}' holds 0/1 or yes/no, so --positive-label must be one of its values, "
            f"not '{positive_label}'."
        )
    return labels if flag else Labels("binary", (f"{labels.names[0]}=0",), 1 - labels.values)


def reject_outliers(cells: pl.Series) -> None:
    """Reject a column that is binary except for typing errors, a total or a code for unknown.

    These values are outliers:

    - Beside any two classes: words for unknown, or any values in at most 10 rows and 10% of the rows.
    - Beside 0 and 1: one or two codes such as 9 or -1. Grades 0 to 3 are classes, unless those above 1 are
      under 1% of the rows.
    - Beside 1 and 2: codes for unknown, such as 7, 8, 9, 77 and 99, or a negative number.
    - Beside yes and no: None, and any values in under 20% of the rows.
    """
    if (is_outlier := _find_outliers(cells)).any():
        raise InputError(
            f"Column '{cells.name}' has two main values, but row {get_first_row_number(is_outlier)} is "
            f"neither ({is_outlier.sum():,} such row(s)). Correct it, or leave it blank if it is unknown. If "
            "it is a separate class, pass --label-separator none."
        )


def _find_outliers(cells: pl.Series) -> pl.Series:
    is_flag = parse_flags(cells).is_not_null()
    is_non_flag = cells.is_not_null() & ~is_flag
    if is_flag.any() and _has_invalid_flags(cells, is_non_flag):
        return is_non_flag
    is_code = cells.str.contains(_MISSING_CODE_PATTERN)
    if is_code.any() and set(cells.filter(~is_code)) in ({"0", "1"}, {"1", "2"}):
        return is_code
    # Beside classes, as in none/mild/severe, `None` is a class.
    is_unknown = cells.str.contains(PLACEHOLDER_PATTERN) & (cells.str.to_lowercase() != "none")
    if is_unknown.any() and cells.filter(~is_unknown).n_unique() == 2:
        return is_unknown
    main_classes = [name for name, _ in Counter(cells.drop_nulls()).most_common(2)]
    is_minority = ~cells.is_in(main_classes)
    return is_minority & (is_minority.sum() <= min(_MAX_OUTLIER_COUNT, cells.count() / 10))


def _has_invalid_flags(cells: pl.Series, is_outlier: pl.Series) -> bool:
    """Return whether the cells that are not flags are errors, as opposed to further classes."""
    outliers = cells.filter(is_outlier)
    if outliers.str.contains(PLACEHOLDER_PATTERN).all() or 100 * len(outliers) < cells.count():
        return True
    if parse_flags(cells).drop_nulls().n_unique() < 2:
        return False
    numbers = cells.drop_nulls().cast(pl.Float64, strict=False)
    if numbers.has_nulls():
        return 5 * len(outliers) < cells.count()
    # Grades 0, 1, 2, 3 are classes. Beside 0 and 1, codes such as 8, 9 or -1 stand for unknown.
    is_consecutive = set(numbers) == set(range(numbers.n_unique()))
    return outliers.n_unique() <= 2 and not is_consecutive
