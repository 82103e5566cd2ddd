"""Display one explanation in a notebook, as static HTML."""

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

if TYPE_CHECKING:
    from clinical_topics.classifiers.explanations.results import (
        Explanation,
        LabelExplanation,
        Note,
        SentenceEvidence,
    )


def render_explanation(explanation: "Explanation") -> str:
    """Render the highlighted text, terms and topics of each label. The most probable label is expanded."""
    predictions = sorted(explanation.labels.values(), key=lambda prediction: -prediction.probability)
    return _load_template().render(explanation=explanation, predictions=predictions, split_note=_split_note)


@cache
def _load_template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("explanation.html")


def _split_note(
    text: str, note: "Note", prediction: "LabelExplanation"
) -> "Iterator[tuple[str, SentenceEvidence | None]]":
    """Yield consecutive substrings of `note`, each with the sentence that it is a copy of, if any."""
    sentences_by_span = {
        span: sentence
        for sentence in prediction.sentences
        for span in [(sentence.start, sentence.end), *sentence.repeats]
    }
    offset = note.start
    for span, sentence in sorted(sentences_by_span.items()):
        start = max(span[0], offset)
        end = min(span[1], note.end)
        if start < end:
            yield text[offset:start], None
            yield text[start:end], sentence
            offset = end
    yield text[offset : note.end], None
