"""Rules for the types and times of notes that cohorts and plain tables share."""

import polars as pl

# Matches the type or title of a note that sums up a whole stay, in any letter case. Valid in RE2 and Rust.
SUMMARY_PATTERN = (
    r"(disch|dsch|\bd/?c|death|expiration)[a-z]*[\W_]*"
    r"(sum|note|letter|report|instruction|addend|narrative|record|certificate)"
    r"|summary.*(discharge|death)|hospital[\W_]*course|after[\W_]*visit[\W_]*sum|autopsy"
    r"|(^|[\W_])discharge$|^(ds|18842-5)$"
)
_MIN_PLACEHOLDER_COUNT = 30
_MIN_PLACEHOLDER_SHARE = 0.1


def find_placeholder_times(times: pl.Series) -> pl.Series:
    """Return whether each of `times` is at a half hour, other than midnight, that a tenth of them share.

    Such a time of day usually stands for an unknown one: noon, or midnight converted to another zone.
    """
    time_of_day = pl.first().dt.time()
    seconds = time_of_day.cast(pl.Int64) / 1e9
    min_count = max(_MIN_PLACEHOLDER_COUNT, _MIN_PLACEHOLDER_SHARE * times.count())
    is_placeholder = (seconds > 0) & (seconds % 1800 == 0) & (pl.len().over(time_of_day) >= min_count)
    return times.to_frame().select(is_placeholder.fill_null(False)).to_series()
