"""Labels from a user's code lists and SQL query."""

import polars as pl
import pytest

from clinical_topics.errors import InputError

WINDOW = 'notes = {opens_at = "admission", closes_hours = 24, closes_after = "admission"}\n'


def make_diagnosis_task(lines):
    return f'{WINDOW}[labels]\nkind = "diagnoses"\n{lines}'


def make_query_task(query, extra_lines=""):
    return f"{WINDOW}[labels]\nkind = 'sql'\npredicts = 'something'\nquery = '''{query} '''\n{extra_lines}"


def test_code_list_matches_exactly_or_by_prefix_and_combines_with_ccs(mimic4):
    billed = [(9, "4280"), (9, "42823"), (10, "I5023"), (9, "585"), (9, "5856"), (9, "E895"), (10, "R570")]
    for index, code in enumerate(billed):
        mimic4.add_stay(index, codes=[code])
    mimic4.build(
        make_diagnosis_task("""ccs = [249]
            codes.HF = {icd9 = ["428.*"], icd10 = ["i50*", "I11.0"]}
            codes."O'Hare" = {icd9 = ["585", "428.0"], icd10 = ["E89.5"]}""")
    )
    assert list(mimic4.labels.values()) == [["HF", "O'Hare"], ["HF"], ["HF"], ["O'Hare"], [], [], ["Shock"]]
    assert (mimic4.manifest["task_kind"], mimic4.manifest["labels"]) == (
        "multi-label",
        ["HF", "O'Hare", "Shock"],
    )
    assert mimic4.manifest["cautions"] == {
        "Listed codes that are never recorded": 2,
        "Recorded subcodes that do not count, since the listed code has no *": 1,
    }
    assert "HF is ICD-9 428* or ICD-10 I50*, I110." in mimic4.manifest["methods"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("", "need ccs, codes or both"),
        ("codes.HF = {}", "labels.codes.HF: list some codes"),
        ("codes.HF.icd_9 = ['428*']", "labels.codes.HF.icd_9: there is no such key"),
        ("codes.HF.icd9 = [4280]", "labels.codes.HF.icd9: Input should be a valid string"),
        ("codes.HF.icd9 = ['38.9']", "'38.9' is not a code like"),
        ("codes.HF.icd9 = ['I50*']", "is not a code like"),
        ("ccs = [249]\ncodes.Shock.icd9 = ['7855*']", "also the name of a listed CCS category"),
        ("codes.HF.icd9 = ['428*']", "labels.codes.HF.icd10 is missing, yet admissions are billed in ICD-10"),
        ("codes.HF = {icd9 = ['428'], icd10 = []}", r'its subcode 4280 is. Write "428\*"'),
    ],
)
def test_invalid_code_list_error_names_cause(mimic4, lines, cause):
    with pytest.raises(InputError, match=cause):
        mimic4.add_stay(codes=[(9, "4280"), (10, "I480")]).build(make_diagnosis_task(lines))


def test_query_reads_raw_tables_and_null_excludes_stay(mimic):
    mimic.add_stay(1).add_stay(2).add_stay(3, exit=None).add_stay(4, birth_date="2149-01-01").add_stay(
        5, exit=9
    )
    mimic.add_note(stay=1).add_note(stay=3).write()
    (mimic.directory / "PROCEDURES_ICD.csv").write_text("HADM_ID,ICD9_CODE,ORDER\n1,0066,1\n2,66,1\n")
    query = """
        SELECT length_days > 2 AS "^Long.*$", stay_id,
            hadm_id IN (SELECT hadm_id FROM mimic.procedures_icd WHERE icd9_code = '0066') AS "PTCA"
        FROM cohort; -- Done."""
    mimic.build(make_query_task(query, "tables = ['PROCEDURES_ICD']"))
    assert mimic.labels == {1: ["PTCA", "^Long.*$"], 2: ["^Long.*$"], 5: []}
    assert mimic.count_exclusions("stays")["Labelled by the task's query"] == 1
    assert mimic.notes["stay_id"].to_list() == [1]
    assert "PROCEDURES_ICD.csv" in mimic.manifest["inputs"]


@pytest.mark.parametrize(("table", "name"), [("labevents", "valuenum"), ("outputevents", "value")])
def test_query_compares_measurements_as_numbers(mimic, table, name):
    mimic.add_stay(1).add_stay(2).write()
    (mimic.directory / f"{table}.csv").write_text(f"hadm_id,{name}\n1,9.1\n1,10.2\n2,9\n2,.5\n2,-1e2\n2,\n")
    query = f"""SELECT stay_id, max({name})::DOUBLE > 10 AS high
        FROM cohort JOIN mimic.{table} USING (hadm_id) GROUP BY stay_id"""
    assert mimic.build(make_query_task(query, f"tables = ['{table}']")).labels == {1: ["high"], 2: []}


def test_query_text_column_gives_classes_and_blank_excludes_stay(mimic):
    query = """SELECT stay_id, ['a', 'b', 'b ', ''][stay_id] AS "^x$" FROM cohort"""
    mimic.add_stay(1).add_stay(2).add_stay(3).add_stay(4).build(make_query_task(query))
    assert mimic.labels == {1: ["a"], 2: ["b"], 3: ["b"]}
    assert (mimic.manifest["task_kind"], mimic.manifest["labels"]) == ("multi-class", ["a", "b"])


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELEC 1", "labels.query: .*syntax error"),
        ("DELETE FROM cohort", "one SELECT statement"),
        ("SELECT stay_id, dead FROM cohort", 'column "dead" not found'),
        ("SELECT stay_id, age FROM cohort", r"It returns stay_id \(BIGINT\), age \(DOUBLE\)"),
        ("SELECT stay_id, discharge - admission AS x FROM cohort", r"x \(INTERVAL\)"),
        ("SELECT stay_id, died AS x, true AS X FROM cohort", "two columns the same name"),
        (
            "SELECT stay_id, text != '' AS x FROM cohort LEFT JOIN mimic.noteevents USING (hadm_id)",
            "true or NULL but never false",
        ),
        ("SELECT stay_id, true AS x FROM cohort WHERE stay_id = 1", "no row for 1 of the stays"),
        ("SELECT stay_id, died FROM cohort, range(2)", "repeats a stay in 2 of its rows"),
        ("SELECT stay_id, NULL::BOOLEAN AS x FROM cohort", "the last stays are excluded at .Labelled by"),
        (
            "SELECT stay_id, text::INT > 0 FROM cohort, mimic.noteevents",
            "reading rows: Conversion Error. Check",
        ),
    ],
)
def test_invalid_query_error_names_cause_without_quoting_note(mimic, query, cause):
    with pytest.raises(InputError, match=cause) as error_info:
        mimic.add_stay(1).add_stay(2).add_note(text="zebrafish").build(
            make_query_task(query, "tables = ['noteevents']")
        )
    assert "zebrafish" not in str(error_info.value)


@pytest.mark.parametrize("demo", ["mimic3-demo", "mimic4-demo"])
def test_code_list_and_query_match_demo_billed_codes(shared_data, mimic, demo):
    mimic.directory = shared_data / demo
    [path] = [path for path in mimic.directory.rglob("*.csv") if path.stem.lower() == "diagnoses_icd"]
    billed = pl.read_csv(path, infer_schema=False).select("hadm_id", "^icd9?_code$").rows()
    heart_failure_ids = {int(hadm_id) for hadm_id, code in billed if code.startswith(("428", "I50"))}
    query = """SELECT stay_id, bool_or(code ^@ '428' OR code ^@ 'I50') AS "HF"
        FROM cohort LEFT JOIN diagnoses USING (hadm_id) GROUP BY stay_id"""
    for task in (
        make_diagnosis_task('codes.HF = {icd9 = ["428*"], icd10 = ["I50*"]}'),
        make_query_task(query),
    ):
        stays = mimic.build(task).stays
        assert stays["labels"].to_list() == [
            ["HF"] if hadm_id in heart_failure_ids else [] for hadm_id in stays["hadm_id"]
        ]
        assert stays["labels"].list.len().sum() > 20


def test_query_can_scan_table_repeatedly(mimic):
    mimic.add_stay(1).add_stay(2).add_stay(3).write()
    (mimic.directory / "LABEVENTS.csv").write_text("HADM_ID,VALUENUM\n1,1\n1,5\n2,3\n2,3\n3,9\n")
    query = """SELECT stay_id,
        EXISTS (FROM mimic.labevents a, mimic.labevents b
            WHERE a.hadm_id = c.hadm_id AND b.hadm_id = c.hadm_id AND b.valuenum > 2 * a.valuenum) AS rose,
        hadm_id IN (SELECT hadm_id FROM mimic.labevents WHERE valuenum > 4) AS high
    FROM cohort c"""
    assert mimic.build(make_query_task(query, "tables = ['labevents']")).labels == {
        1: ["high", "rose"],
        2: [],
        3: ["high"],
    }
