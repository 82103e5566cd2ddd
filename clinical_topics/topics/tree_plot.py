"""Plot a topic tree, with the coarsest level on the left."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Bbox
from sklearn.utils.validation import check_is_fitted

from clinical_topics.errors import InputError
from clinical_topics.plotting import (
    BACKGROUND_COLOR,
    BORDER_COLOR,
    MUTED_COLOR,
    SYNTHETIC_NOTICE,
    NotebookFigure,
    use_figure_style,
    wrap_label,
)

if TYPE_CHECKING:
    from clinical_topics.topics.base import TopicModel

MAX_TOPIC_COUNT = 400  # A PDF page is at most 200 inches high.
_WORDS_PER_TOPIC = 15
_MAX_LINE_CHARACTERS = 38
_ROOT = -1

# Sizes in inches, so that three levels fill the width of a page.
_BOX_WIDTH = 2.05
_BOX_HEIGHT = 0.46
_COLUMN_WIDTH = 2.25
_ROW_HEIGHT = 0.495
_MARGIN = 0.1
_NOTE_WIDTH = 3.3
_NOTE_HEIGHT = 0.2
_FLAT_COLUMN_COUNT = 3


def plot_topic_tree(model: TopicModel, branches: Sequence[str] = ()) -> NotebookFigure:
    """Plot the topics of a fitted model, with the words that at least 11 training patients use.

    Parameters
    ----------
    model : TopicModel
        A fitted model. The topics of a flat model are drawn in a grid.
    branches : sequence of str, optional
        Topic names, such as ``"topic_3"``. Only these topics and their descendants are drawn.

    Returns
    -------
    matplotlib.figure.Figure
        It displays in a notebook, and `savefig` writes it to a file.

    Examples
    --------
    >>> from clinical_topics import LDA
    >>> model = LDA(2, sweeps=20).fit(["cough sputum wheeze", "angina stent troponin"] * 11)
    >>> len(plot_topic_tree(model).axes)
    1
    """
    check_is_fitted(model)
    if model.displayable_words_ is None:
        raise InputError(
            "This format 1 model does not record which words are common enough to show. Fit it again, "
            "or plot it with its notes: clinical-topics topics MODEL INPUT --out DIR."
        )
    words = model.top_words(_WORDS_PER_TOPIC, model.displayable_words_)
    synthetic = bool(model.provenance_.get("synthetic"))
    return draw_tree(model, model.get_topic_names(), words, branches, synthetic=synthetic)


@use_figure_style()
def draw_tree(
    model: TopicModel,
    names: Sequence[str],
    words: Sequence[Sequence[str]],
    branches: Sequence[str] = (),
    prevalences: Sequence[float] | None = None,
    *,
    synthetic: bool,
) -> NotebookFigure:
    """Draw the `names` and `words` of the topics in `branches`. `prevalences` also order siblings."""
    topics = _select_topics(model, branches, prevalences)
    notes = [SYNTHETIC_NOTICE] if synthetic else []
    if len(topics) > MAX_TOPIC_COUNT:
        criterion = "coarsest" if prevalences is None else "coarsest and most prevalent"
        notes.append(f"The {MAX_TOPIC_COUNT} {criterion} of {len(topics):,} topics.")
    top = _MARGIN + _NOTE_HEIGHT * len(notes)
    boxes = {
        topic: Bbox.from_bounds(
            _MARGIN + _COLUMN_WIDTH * column, top + _ROW_HEIGHT * row, _BOX_WIDTH, _BOX_HEIGHT
        )
        for topic, (column, row) in _compute_grid_positions(model, topics[:MAX_TOPIC_COUNT]).items()
    }
    width, height = Bbox.union(list(boxes.values())).padded(_MARGIN).max
    if notes:
        width = max(width, _NOTE_WIDTH + 2 * _MARGIN)
    figure = NotebookFigure(figsize=(width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()

    parents = model.find_visible_parents()
    outlines = []
    edges = []
    for topic, box in boxes.items():
        outlines.append(Path(box.corners()[[0, 1, 3, 2, 0]]))
        if parent_box := boxes.get(parents[topic]):
            bend_x = (parent_box.x1 + box.x0) / 2
            parent_y = parent_box.intervaly.mean()
            y = box.intervaly.mean()
            edges.append(Path([(parent_box.x1, parent_y), (bend_x, parent_y), (bend_x, y), (box.x0, y)]))
        caption = f"topic_{topic}" if prevalences is None else f"topic_{topic} · {prevalences[topic]:.1%}"
        axes.text(box.x0 + 0.05, box.y0 + 0.085, caption, size=5, color=MUTED_COLOR)
        if names[topic] != f"topic_{topic}":
            name = wrap_label(names[topic], _MAX_LINE_CHARACTERS, 1)
            axes.text(box.x0 + 0.05, box.y0 + 0.19, name, size=6, weight="bold")
        for line_index, line in enumerate(_wrap_words(words[topic])):
            axes.text(box.x0 + 0.05, box.y0 + 0.3 + 0.11 * line_index, line, size=6.5)
    for paths, fill_color, line_color in (
        (outlines, BACKGROUND_COLOR, BORDER_COLOR),
        (edges, "none", MUTED_COLOR),
    ):
        axes.add_artist(
            PathPatch(Path.make_compound_path(*paths), fc=fill_color, ec=line_color, linewidth=0.6)
        )
    for line_index, note in enumerate(notes):
        axes.text(_MARGIN, _MARGIN + _NOTE_HEIGHT * (line_index + 0.5), note, size=7, weight="bold")
    return figure


def _select_topics(
    model: TopicModel, branches: Sequence[str], prevalences: Sequence[float] | None
) -> list[int]:
    """Return the visible topics in and below `branches`, or all: by level, then by falling prevalence."""
    names = list(model.get_feature_names_out())
    branches = [branches] if isinstance(branches, str) else branches
    if unknown_names := [name for name in branches if name not in names]:
        raise InputError(
            f"The model has no topic '{unknown_names[0]}'. --branch takes {names[0]} to {names[-1]}."
        )
    topics = list(range(len(names)))
    if prevalences is not None:
        topics.sort(key=lambda topic: -prevalences[topic])
    topics.sort(key=lambda topic: model.levels_[topic])
    selected = {names.index(name) for name in branches or names}
    for topic in topics:
        if model.parents_[topic] in selected:
            selected.add(topic)
    if model.hidden_topics_[list(selected)].all():
        raise InputError("The names file hides every topic of --branch. Choose another branch.")
    return [topic for topic in topics if topic in selected and not model.hidden_topics_[topic]]


def _compute_grid_positions(model: TopicModel, topics: list[int]) -> dict[int, tuple[int, float]]:
    """Return the column and row of each of `topics`. A parent is centered beside its children."""
    if not model.levels_.any():
        return {topic: divmod(index, _FLAT_COLUMN_COUNT)[::-1] for index, topic in enumerate(topics)}
    parents = model.find_visible_parents()
    children = defaultdict(list)
    for topic in topics:
        children[parents[topic] if parents[topic] in topics else _ROOT].append(topic)
    rows: dict[int, float] = {}

    def assign_rows(topic: int, first_row: int) -> int:
        """Assign rows to the subtree of `topic` from `first_row` on, and return the next free row."""
        next_row = first_row
        for child in children[topic]:
            next_row = assign_rows(child, next_row)
        child_rows = [rows[child] for child in children[topic]] or [first_row]
        rows[topic] = (child_rows[0] + child_rows[-1]) / 2
        return max(next_row, first_row + 1)

    assign_rows(_ROOT, 0)
    return {topic: (model.levels_[topic] - model.levels_[topics[0]], rows[topic]) for topic in topics}


def _wrap_words(words: Sequence[str]) -> list[str]:
    """Return up to two lines of `words`. A concept name is never divided between lines."""
    lines: list[str] = []
    while words and len(lines) < 2:
        end_offsets = accumulate(len(word) + 2 for word in words)
        word_count = max(1, sum(offset <= _MAX_LINE_CHARACTERS for offset in end_offsets))
        lines.append(wrap_label(", ".join(words[:word_count]), _MAX_LINE_CHARACTERS, 1))
        words = words[word_count:]
    return [f"{line}," for line in lines[:-1]] + lines[-1:]
