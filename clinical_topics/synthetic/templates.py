"""Load phrases/: the conditions, the kinds of note and the terminology. Compile them to a grammar."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any, Literal

from pydantic import BaseModel

from clinical_topics.synthetic.grammar import Grammar

_VARIABLES = ("age", "sex", "his", "His", "date", "complaint", "diagnoses")
# The slot {problem.plan} samples a topic from the admission's pool `problem`, and writes it in style `plan`.
POOL_STYLES = {
    "problem": ("bedside", "plan", "section", "chest", "head", "abdomen", "ecg", "echo"),
    "history": ("item",),
    "absent": ("name",),
    "possible": ("name",),
    "family": ("name",),
}


class Topic(BaseModel, extra="forbid"):
    """A subject of notes, with its sentence templates in each style."""

    bedside: list[str]
    plan: list[str] = []
    chest: list[str] = []
    head: list[str] = []
    abdomen: list[str] = []
    ecg: list[str] = []
    echo: list[str] = []


class Condition(Topic):
    label: str | None = None
    system: str
    prevalence: float
    clarity: float
    chronic: bool = False
    days_to_return: float = 600
    risks: dict[str, float] = {}
    milder_form_of: str | None = None
    codes: list[str]


class ClinicalCourse(Topic):
    from_days: float


class NoteKind(BaseModel, extra="forbid"):
    category: str
    description: str
    span: Literal["icu", "hospital", "discharge", "outpatient"]
    clock: Literal["stored", "charted", "dated"] = "stored"
    era: Literal["carevue", "metavision"] | None = None
    system: str | None = None
    newborn: bool = False
    first: float = 0
    per_day: float = 0
    layout: str


def _read_phrases(name: str) -> dict[str, Any]:
    return tomllib.loads((resources.files(__package__) / "phrases" / f"{name}.toml").read_text("utf-8"))


_CLINICAL_PHRASES = _read_phrases("conditions")
_NOTE_PHRASES = _read_phrases("notes")
_TERMS = _read_phrases("terms")
_ALIASES = {key: aliases for concepts in _TERMS.values() for key, aliases in concepts.items()}
CONDITIONS = {key: Condition(**fields) for key, fields in _CLINICAL_PHRASES["conditions"].items()}
SYSTEMS = {key: Topic(**fields) for key, fields in _CLINICAL_PHRASES["systems"].items()}
COURSES = {key: ClinicalCourse(**fields) for key, fields in _CLINICAL_PHRASES["courses"].items()}
TOPICS: dict[str, Topic] = {**CONDITIONS, **SYSTEMS, **COURSES}
NOTE_KINDS = [NoteKind(**fields) for fields in _NOTE_PHRASES["kinds"]]
CONDITION_NAMES = [_ALIASES[key][0] for key in CONDITIONS]


@cache
def build_grammar() -> Grammar:
    """Compile all rules. A topic's are named `topic.style`, and a note kind's layout is `layout.INDEX`."""
    templates = _NOTE_PHRASES["sentences"] | {
        f"{key}.{style}": getattr(TOPICS[key], style) for key in TOPICS for style in Topic.model_fields
    }
    sentences = {name: [f"{text} " for text in texts] for name, texts in templates.items() if texts}
    words = {"empty": [""], **_ALIASES, **_NOTE_PHRASES["words"]}
    words |= {f"layout.{index}": [kind.layout] for index, kind in enumerate(NOTE_KINDS)}
    for key in CONDITIONS:
        words[f"{key}.name"] = _ALIASES[key]
        sentences[f"{key}.item"] = [f"- {{{key.capitalize()}}}\n"]
        sentences[f"{key}.section"] = [f"# {{{key.capitalize()}}}: {{{key}.bedside}}{{{key}.plan*3}}\n"]
    dynamic_rules = [f"{pool}.{style}" for pool, styles in POOL_STYLES.items() for style in styles]
    return Grammar(words, sentences, _VARIABLES, dynamic_rules)


def format_terminology() -> str:
    """Return terminology.tsv, with one row per alias. Its ids cannot be mistaken for UMLS concept ids."""
    rows = [
        f"SYN:{key}\t{alias}\t{aliases[0]}\t{semantic_type}\n"
        for semantic_type, concepts in _TERMS.items()
        for key, aliases in concepts.items()
        for alias in aliases
    ]
    return "concept\talias\tname\tsemantic_type\n" + "".join(rows)
