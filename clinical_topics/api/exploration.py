"""The function of the `topics` command with an input. Without one, use `TopicModel.get_topic_info`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clinical_topics.api.fitted_models import resolve_topic_model
from clinical_topics.api.inputs import (
    Data,
    InputReader,
    PathInput,
    check_cache_location,
    select_paths,
    split_names,
)
from clinical_topics.api.patient_ids import select_fitted_groups
from clinical_topics.report.explorer import MANIFEST_KIND, explore, write_explorer
from clinical_topics.storage import check_output_directory, hash_file
from clinical_topics.topics import TopicModel

logger = logging.getLogger(__name__)


def write_topics(
    model: TopicModel | PathInput,
    data: Data,
    output_directory: PathInput,
    *,
    branch: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    examples: int = 0,
    names: PathInput | None = None,
    terminology: PathInput | None = None,
    mentions: Any = None,
    encoder: str | None = None,
    cache: PathInput | None = None,
    **input_options: Any,
) -> Path:
    """Write the topic explorer: an offline page of each topic's words, prevalence and associated labels.

    Parameters
    ----------
    model : TopicModel or path
        A fitted topic model, or the directory that one was saved in.
    data : Dataset, path or DataFrame
        The documents, with or without labels. A label is excluded if under 11 patients have it, or under 11
        lack it.
    output_directory : path
        Receives report/, with the page, the tree plot, topics.csv, shown_terms.csv and links.csv, which has
        the AUCs and the positives rounded to tens.
    branch : sequence of str, optional
        Plot only these topics, such as "topic_3", and their descendants. By default the whole tree is
        plotted, up to 400 topics.
    exclude : sequence of str, optional
        Words not to show.
    examples : int, default=0
        The number of notes to quote for each topic, in a second page under restricted/. Each is from another
        patient.
    names : path, optional
        A names file that renames and hides the saved model's topics. See `write_topic_names`.
    terminology, mentions, encoder, cache, **input_options
        As for `write_features`.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> import polars as pl
    >>> from clinical_topics import fit_featurizer
    >>> notes = pl.DataFrame({"text": ["chest pain", "dry cough"] * 20})
    >>> write_topics(fit_featurizer(notes, "lda", topics=2), notes, "explorer").name
    'index.html'
    """
    check_output_directory(Path(output_directory), MANIFEST_KIND)
    check_cache_location(cache, output_directory)
    reader = InputReader(data, input_options, mentions)
    topic_model = resolve_topic_model(
        model, terminology=terminology, mentions=reader.mentions, encoder=encoder, names=names
    )
    dataset = select_fitted_groups(topic_model, reader.read_dataset(with_labels="if present"))
    exploration = explore(topic_model, dataset, exclude=split_names(exclude), cache=cache)
    inputs = {
        role: {"name": path.name, "sha256": _hash_input(path)}
        for role, value in {"model": model, "notes": data, "mentions": mentions}.items()
        for path in select_paths(value)
    }
    page = write_explorer(
        exploration, output_directory, examples=examples, branches=split_names(branch), inputs=inputs
    )
    logger.info(
        f"{len(exploration.topics):,} topics in {len(exploration.row_indices):,} of the {len(dataset):,} "
        f"{dataset.source.unit}s, associated with {len(exploration.labels):,} labels."
    )
    return page


def _hash_input(path: Path) -> str | None:
    """Hash a file, or a directory's manifest. A directory of .txt files has none."""
    path = path / "manifest.json" if path.is_dir() else path
    return hash_file(path) if path.is_file() else None
