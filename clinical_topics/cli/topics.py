"""The `topics` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.text import Text
from rich.tree import Tree
from typer import Argument, Context, Option

import clinical_topics as ct
from clinical_topics.cli import options
from clinical_topics.cli.console import stdout
from clinical_topics.cli.progress import show_status
from clinical_topics.errors import InputError

if TYPE_CHECKING:
    from clinical_topics.topics import TopicModel

_DEFAULT_WORD_COUNT = 8


def run_topics(
    context: Context,
    model: options.Model,
    source: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="The notes to explore: a cohort directory or a file.")
    ] = None,
    out: Annotated[Path | None, Option(help="The directory for the explorer's page. It needs INPUT.")] = None,
    words: Annotated[
        int | None,
        Option(min=1, help="The number of words to print per topic.", show_default=str(_DEFAULT_WORD_COUNT)),
    ] = None,
    branch: Annotated[
        list[str] | None, Option(help="Plot only this topic and its descendants, as in topic_3. Repeatable.")
    ] = None,
    exclude: Annotated[
        list[str] | None, Option(help="Words not to show (repeat the option, or use commas).")
    ] = None,
    examples: Annotated[
        int, Option(min=0, help="Quote this many notes for each topic, in a second page under restricted/.")
    ] = 0,
    names: options.Names = None,
    terminology: options.Terminology = None,
    encoder: options.Encoder = None,
    cache: options.Cache = None,
) -> None:
    """Print a model's topic tree, or with INPUT and --out, write a page to explore it in."""
    from clinical_topics.api.fitted_models import resolve_topic_model

    context.obj |= {"branch": branch, "exclude": exclude, "examples": examples}
    context.obj |= {"encoder": encoder, "cache": cache}
    if not (source and out):
        if source or out or any(context.obj.values()):
            raise InputError(
                "The explorer needs notes and a directory: clinical-topics topics MODEL INPUT --out DIR."
            )
        topic_model = resolve_topic_model(model, terminology=terminology, names=names)
        _print_tree(topic_model, words or _DEFAULT_WORD_COUNT)
        return
    if words:
        raise InputError("--words is for the printed tree. Leave it out, or leave out INPUT and --out.")
    with show_status("Inferring the notes' topics"):
        page = ct.write_topics(model, source, out, names=names, terminology=terminology, **context.obj)
    stdout.print(f"Read shown_terms.csv before sharing.\nExplorer: {page}")
    if examples:
        stdout.print(f"With example notes, not to be shared: {out / 'restricted' / page.name}")


def _print_tree(model: TopicModel, word_count: int) -> None:
    unit = "synthetic documents" if model.provenance_.get("synthetic") else "documents"
    nodes = {None: Tree(f"{model.name}, fitted on {model.fitted_on_['documents']:,} {unit}")}
    topics = model.get_topic_info(word_count).sort("level", maintain_order=True)
    for topic, name, parent, words in topics.select("topic", "name", "parent", "words").rows():
        title = "" if name == topic else f" ({name})"
        nodes[topic] = nodes[parent].add(Text.assemble(topic, (title, "bold"), "  ", ", ".join(words)))
    stdout.print(nodes[None], soft_wrap=False)
