"""Compare random windows on both databases with a note-by-note reference implementation."""

import tempfile
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from helpers.tiny_mimic import SECOND, TinyMimic, TinyMimic4, to_datetime


def make_hours_strategy(lower, upper):
    return st.integers(4 * lower, 4 * upper).map(lambda quarters: quarters / 4)


STAYS = st.fixed_dictionaries(
    {
        "emergency": st.none() | make_hours_strategy(-20, 3),
        "entry": make_hours_strategy(-3, 80),
        "discharge": make_hours_strategy(1, 120),
    }
)
# Hours from charting to storing. Each is used at both window bounds, and one second before and after them.
DELAYS = st.lists(st.none() | make_hours_strategy(-3, 9), min_size=1, max_size=3)


@pytest.mark.parametrize("mimic_class", [TinyMimic, TinyMimic4])
@pytest.mark.parametrize("closes_after", ["admission", "icu_entry", "discharge"])
@seed(0)
@settings(max_examples=3, deadline=None, database=None)
@given(
    st.data(),
    st.lists(STAYS, min_size=6, max_size=12),
    make_hours_strategy(-48, 0),
    make_hours_strategy(0, 48),
    DELAYS,
)
def test_note_is_selected_exactly_when_available_inside_window(
    mimic_class, closes_after, data, stays, opens_hours, closes_hours, delays
):
    opens_at = data.draw(st.sampled_from(["arrival", "admission", "icu_entry", closes_after]))
    with tempfile.TemporaryDirectory() as directory:
        mimic = mimic_class(Path(directory))
        expected = []
        cutoffs = []
        for stay, times in enumerate(stays, start=1):
            mimic.add_stay(stay, **times)
            anchors = {"arrival": min(times["emergency"] or 0, 0), "admission": 0}
            anchors |= {"icu_entry": times["entry"], "discharge": times["discharge"]}
            opens = anchors[opens_at] + opens_hours
            closes = anchors[closes_after] + closes_hours
            availability_times = {}
            for bound, offset, delay in product((opens, closes), (-SECOND, 0, SECOND), delays):
                stored = None if delay is None else bound + offset
                charted = bound + offset - (delay or 0)
                text = str(len(availability_times))
                mimic.add_note(charted, stored, stay=stay, text=text)
                availability_times[text] = to_datetime(max(charted, bound + offset))
            for day in range(1, 9):  # In MIMIC-IV only discharge summaries lack a time.
                mimic.add_note(day=day, stay=stay, text=f"day {day}")
                if mimic_class is TinyMimic or closes_after == "discharge":
                    availability_times[f"day {day}"] = datetime(2150, 6, day) + timedelta(days=1)
            expected += [
                (stay, time, text)
                for text, time in availability_times.items()
                if to_datetime(opens) <= time <= to_datetime(closes)
            ]
            cutoffs.append(to_datetime(closes))
        mimic.build(
            f"labels = {{kind = 'diagnoses', ccs = [2]}}\n[notes]\n{opens_at=}\n{opens_hours=}\n"
            f"{closes_after=}\n{closes_hours=}"
        )
    assert sorted(mimic.notes["stay_id", "available_at", "text"].rows()) == sorted(expected)
    assert mimic.notes.equals(mimic.notes.sort("stay_id", "available_at", "note_id"))
    assert mimic.stays["cutoff"].to_list() == cutoffs
    assert mimic.stays["n_notes"].sum() == mimic.attrition["notes"][-1] == len(expected)
