"""Tests of converting RTF, HTML and escapes to plain text."""

import polars as pl
import pytest

from clinical_topics.data import read_dataset
from clinical_topics.data.parsing import markup


@pytest.fixture
def read_texts(tmp_path):
    def save_and_read(texts, **options):
        pl.DataFrame({"visit": 1, "text": texts}).write_parquet(tmp_path / "notes.parquet")
        return read_dataset(tmp_path / "notes.parquet", with_labels=False, **options).texts.to_list()

    return save_and_read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"{\rtf1\ansi{\fonttbl{\f0 Times;}}\f0 M\'e9ni\'e8re\par no {\b rash}}", "Ménière\nno rash"),
        (r"Seen. {\rtf1 a \{b\}}{\rtf1 cough} Addendum", "Seen.\na {b}\ncough\nAddendum"),
        (r"{\rtf1 pain \u-10179?\u-8704?}", "pain \U0001f600"),
        (r"{\rtf1 truncated {\b note", "truncated note"),
        ("<head><style>p {color: red}</style></head><p>No&nbsp;<b>ede</b>ma<!-- x --></p>", "No edema"),
        ("<ul>\n<li>cough</li>\n<li>rash</li></ul>", "cough\nrash"),
        ("<tr><td>Fever</td><td>no</td></tr><tr><td>Rash</td></tr>", "Fever no\nRash"),
        (
            "BP <90 and HR >120<BR/>a<b and c>d, <no change>, mom&notes",
            "BP <90 and HR >120\na<b and c>d, <no change>, mom&notes",
        ),
        ("<note><dx>gout</dx><plan><![CDATA[K <3]]></plan></note>", "gout\nK <3"),
        ("BP &lt;90, Sj&#246;gren, <b>", "BP <90, Sjögren, <b>"),
        (r"Cough\nrash\r\n\tgout s\p fall", "Cough\nrash\r\n\tgout s\\p fall"),
        (r"S:\ncough\nO:\nrales", "S:\ncough\nO:\nrales"),
        (r"Cough\nsee C:\new\report.pdf today", "Cough\nsee C:\\new\\report.pdf today"),
        (r"<p>Cough\nrash</p>", "Cough\nrash"),
        (r"Cough\nanemia", "Cough\nanemia"),
        (r"Cough\nno rash", "Cough\nno rash"),
        (r"Cough\rrash", "Cough\rrash"),
        (r"Cough\nor wheeze\nRash", "Cough\nor wheeze\nRash"),
        (r"{\rtf1\r\n{\fonttbl{\f0 Arial;}}\r\ngout\par\r\ncough\par\r\n}", "gout\ncough"),
        (r"{\rtf1\nouicompat\nowidctlpar gout\par\nobese\par\nC:\\new}", "gout\nobese\nC:\\new"),
        (r"{\\rtf1{\\fonttbl{\\f0 Arial;}}\ngout\\par\ncough}", "gout\ncough"),
        (
            "<p>pain <a week, HR=120, T>38, BP <sub optimal> </p>",
            "pain <a week, HR=120, T>38, BP <sub optimal>",
        ),
        ("<td nowrap class=x>gout</td><td x:num><font face=Times New Roman>2</font></td>", "gout 2"),
        ("<p>12 x 10<sup>9</sup>/L, 1.8 m<sup>2</sup></p>", "12 x 10^9/L, 1.8 m2"),
    ],
)
def test_read_dataset_markup_gives_plain_text(read_texts, text, expected):
    assert read_texts(["Plain", text, None]) == ["Plain", expected, ""]
    assert read_texts([text], markup="keep") == [text]


@pytest.mark.parametrize(
    "text",
    [
        "BP <90 and HR >120",
        " K <normal, Na >normal; a<b and c>d; <PERSON> <a@b.org> </= 5 ",
        "I&O; A&P; mom&notes; D&C",
        r"See C:\new\notes and \\server\radiology\n1",
        r"See C:\Program Files\notes\new, or scans\normal\report.pdf",
        "pos\\neg\nsecond line",
        r"HIV pos\neg and\nor left\right (\r\20)",
        r"RRR, no m\r\g. Soft, nt\nd. Denies vomiting\nausea, wheezes\rhonchi",
    ],
)
def test_read_dataset_plain_text_is_unchanged(read_texts, text):
    assert read_texts([text]) == read_texts([text], markup="reject") == [text]


def test_read_dataset_unit_converts_each_note_before_joining(read_texts):
    assert read_texts([r"a\nb", r"{\rtf1 }", "<p>c</p>"], unit="visit") == ["a\nb\n\nc"]


def test_read_dataset_plain_notes_skip_conversion(read_texts, monkeypatch):
    monkeypatch.delattr(markup, "strip_markup")
    assert read_texts(["BP <90 & HR >120\ns/p fall"]) == ["BP <90 & HR >120\ns/p fall"]
