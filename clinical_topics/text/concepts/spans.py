"""Extract and replace spans of text, and resolve overlaps between spans."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from clinical_topics.errors import InputError
from clinical_topics.text.annotation.masks import mark_ranges
from clinical_topics.text.preprocessing import iter_blocks
from clinical_topics.text.ranges import compute_offsets, concatenate_ranges


def extract_spans(texts: pl.Series, row: ArrayLike, start: ArrayLike, end: ArrayLike) -> pl.Series:
    """Return `texts[row[i]][start[i]:end[i]]`. It slices bytes, because a character slice scans its text."""
    joined = texts.str.join("").cast(pl.Binary)
    continuation_bytes = np.flatnonzero(np.frombuffer(joined.item(), np.int8) < -64)
    character_counts = continuation_bytes - np.arange(len(continuation_bytes))
    text_offsets = np.append(0, texts.str.len_chars().cast(pl.Int64).cum_sum())[np.asarray(row)]
    offsets = np.array([text_offsets + start, text_offsets + end])
    start_byte, end_byte = offsets + np.searchsorted(character_counts, offsets, side="right")
    spans = pl.select(data=joined.new_from_index(0, len(start_byte)), start=start_byte, end=end_byte)
    span_bytes = pl.col("data").bin.slice(pl.col("start"), pl.col("end") - pl.col("start"))
    return spans.select(span_bytes.cast(pl.String)).to_series()


def rewrite(texts: pl.Series, mentions: pl.DataFrame, replacement: pl.Expr) -> pl.Series:
    """Replace each mention in `texts`.

    Parameters
    ----------
    texts : polars.Series
        The texts that were linked.
    mentions : polars.DataFrame
        Spans that do not overlap, in the columns `row`, `start` and `end`, as `Linker.link` returns them.
    replacement : polars.Expr
        An expression over the columns of `mentions`. Where it is null, the mention is unchanged.

    Returns
    -------
    polars.Series
        The rewritten texts, in order.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics.text.concepts import rewrite
    >>> mentions = pl.DataFrame({"row": [0], "start": [3], "end": [6], "name": ["heart failure"]})
    >>> rewrite(pl.Series(["No CHF."]), mentions, pl.col("name")).to_list()
    ['No heart failure.']
    """
    row, start, end = map(pl.col, ("row", "start", "end"))
    filled_texts = texts.cast(pl.String).fill_null("")
    text_ends = pl.select(row=pl.int_range(len(texts)), start=filled_texts.str.len_chars().cast(pl.Int64))
    edits = mentions.select(pl.col("row", "start", "end").cast(pl.Int64), new=replacement.cast(pl.String))
    # A segment is the text since the previous edit, then the replacement. An empty edit ends each text.
    segments = (
        pl.concat([edits.drop_nulls("new"), text_ends.with_columns(end=start, new=pl.lit(""))])
        .sort(row, start, maintain_order=True)
        .with_columns(previous_end=pl.when(row == row.shift()).then(end.shift()).otherwise(0))
    )
    is_invalid = (pl.col("previous_end") > start) | (start > end) | ~row.is_between(0, len(texts) - 1)
    is_past_text_end = row.ne_missing(row.shift(-1)) & (start != end)
    if segments.select((is_invalid | is_past_text_end).any()).item():
        raise InputError("The mentions overlap or lie outside the texts. Pass those linked in these texts.")

    def rewrite_block(first_row: int, block: pl.Series) -> pl.Series:
        bounds = segments["row"].search_sorted(pl.Series([first_row, first_row + len(block)]))
        selected = segments[slice(*bounds)]
        unchanged = extract_spans(
            block, *selected.select(row - first_row, "previous_end", start).to_numpy().T
        )
        by_text = selected.with_columns(new=unchanged + pl.col("new")).group_by(row, maintain_order=True)
        return by_text.agg(pl.col("new").str.join(""))["new"]

    rewritten = pl.concat(rewrite_block(*block) for block in iter_blocks(filled_texts))
    return rewritten.set(texts.is_null(), None).alias(texts.name)


def resolve_overlaps(spans: pl.DataFrame, token_count: int) -> pl.DataFrame:
    """Return disjoint spans (`first` to `last` token) in order, preferring longer, earlier, first listed."""
    first, last = spans.select("first", "last").to_numpy().T
    is_selected = last > first
    covered_tokens, _ = concatenate_ranges(first[is_selected], last[is_selected] + 1)
    contested_counts = compute_offsets(np.bincount(covered_tokens, minlength=token_count) > 1)
    conflicts = np.flatnonzero(is_selected & (contested_counts[last + 1] > contested_counts[first]))
    conflicts = conflicts[np.lexsort((first[conflicts], (first - last)[conflicts]))]
    is_occupied = bytearray(token_count)
    for span, start, end in np.column_stack([conflicts, first[conflicts], last[conflicts]]).tolist():
        if (
            is_occupied[start] or is_occupied[end]
        ):  # No selected span is short enough to lie between the ends.
            is_selected[span] = False
        else:
            is_occupied[start : end + 1] = b"\1" * (end + 1 - start)
    is_free = ~mark_ranges(first[is_selected], last[is_selected] + 1, token_count)
    is_selected |= (first == last) & is_free[first]
    selected = np.flatnonzero(is_selected)
    return spans[selected[np.unique(first[selected], return_index=True)[1]]]
