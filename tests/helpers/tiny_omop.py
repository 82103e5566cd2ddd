"""Build an OMOP directory from a few synthetic rows. Times are given in hours after 2150-06-01 10:00."""

import polars as pl

from helpers.tiny_mimic import TinyMimic, to_datetime

MIDNIGHT = -10


def format_period(prefix, start, end):
    times = {"start": to_datetime(start), "end": to_datetime(end)}
    dates = {f"{prefix}_{name}_date": time and time.date() for name, time in times.items()}
    return dates | {f"{prefix}_{name}_datetime": time for name, time in times.items()}


class TinyOmop(TinyMimic):
    """Visit N belongs to person N unless `person_id` is given. Notes are numbered from 1."""

    def __init__(self, parent):
        self.directory = parent / "omop"
        self.cohort_directory = parent / "cohort"
        self.rows = {}

    def add_row(self, table, **columns):
        self.rows.setdefault(table, []).append(columns)
        return self

    def add_stay(self, number=1, *, icu=((0, 72),), codes=("428.0",), end=500, **columns):
        self.add_row("person", person_id=number, gender_concept_id=8532, year_of_birth=2090)
        for start_hours, end_hours in icu:
            self.add_detail(number, start_hours, end_hours)
        for code in codes:
            self.add_condition(number, code)
        return self.add_visit(number, 0, end, **columns)

    def add_visit(self, number, start, end, **columns):
        defaults = {"visit_occurrence_id": number, "person_id": number, "visit_concept_id": 9201}
        return self.add_row("visit_occurrence", **defaults | format_period("visit", start, end) | columns)

    def add_detail(self, visit, start, end, **columns):
        defaults = {
            "visit_detail_id": 100 + len(self.rows.get("visit_detail", ())),
            "visit_occurrence_id": visit,
            "person_id": visit,
            "visit_detail_concept_id": 32037,
        }
        return self.add_row("visit_detail", **defaults | format_period("visit_detail", start, end) | columns)

    def add_condition(self, visit, code, **columns):
        defaults = {
            "person_id": visit,
            "visit_occurrence_id": visit,
            "condition_start_date": "2150-06-01",
            "condition_type_concept_id": 32821,
            "condition_source_value": code,
        }
        return self.add_row("condition_occurrence", **defaults | columns)

    def add_note(self, hours=1, *, visit=1, **columns):
        number = len(self.rows.get("note", ())) + 1
        defaults = {
            "note_id": number,
            "person_id": visit or 1,
            "visit_occurrence_id": visit,
            "note_date": to_datetime(hours).date(),
            "note_datetime": to_datetime(hours),
            "note_text": f"note {number}",
        }
        return self.add_row("note", **defaults | columns)

    def to_frame(self, table):
        return pl.DataFrame(self.rows[table], infer_schema_length=None)

    def write(self):
        self.directory.mkdir(exist_ok=True)
        (self.directory / "note.csv").write_text("note_id,person_id,note_date,note_text\n")
        for table in self.rows:
            self.to_frame(table).write_csv(self.directory / f"{table}.csv")
        return self
