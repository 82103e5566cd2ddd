"""Write a comparison's report directory atomically."""

from os import PathLike
from pathlib import Path

from clinical_topics.privacy import format_excluded_count, format_row_count
from clinical_topics.report.comparison.plot import draw_comparison
from clinical_topics.report.comparison.tables import (
    format_level_table,
    format_main_table,
    format_tree_table,
    list_warnings,
)
from clinical_topics.report.export import render_template, write_csv, write_figure, write_table
from clinical_topics.report.latex import to_latex
from clinical_topics.report.model_titles import MODEL_TITLES
from clinical_topics.report.phrases import format_subset_sizes
from clinical_topics.report.settings import redact_settings
from clinical_topics.report.table import Table
from clinical_topics.storage import stage_directory, write_manifest
from clinical_topics.study.topic_quality.comparison import Comparison


def write_comparison(comparison: Comparison, output_directory: str | PathLike[str]) -> Path:
    """Write the page, tables and plot of a comparison of topic models.

    Parameters
    ----------
    comparison : Comparison
        The result of `clinical_topics.compare`.
    output_directory : str or path
        An earlier report there is replaced, unless one of its files was edited or a file was added.

    Returns
    -------
    pathlib.Path
        The page, `index.html`.

    Examples
    --------
    >>> import clinical_topics as ct
    >>> texts = [f"{'cough sputum' if i % 2 else 'angina stent'} bed{i}" for i in range(100)]
    >>> models = {"lda": ct.LDA(2, sweeps=20)}
    >>> comparison = ct.compare(ct.Corpus(texts), models, "comparison", seeds=2, jobs=1)
    >>> write_comparison(comparison, "comparison/report").name
    'index.html'
    """
    plan = comparison.plan
    metadata = plan.get_metadata()
    metadata["settings"] = {name: redact_settings(values) for name, values in metadata["settings"].items()}
    main_table = format_main_table(comparison)
    level_table = format_level_table(comparison)
    tree_table = format_tree_table(comparison)
    warnings = list_warnings(plan)
    legend = [f"Mean ± standard deviation over {len(plan.splits)} seeds."] if len(plan.splits) > 1 else []
    note = " ".join(legend + warnings)
    with stage_directory(Path(output_directory), "report") as directory:
        write_table(Table(comparison.table, main_table, note), directory / "comparison")
        write_table(Table(comparison.levels, level_table, note), directory / "levels")
        (directory / "tree.tex").write_text(to_latex(Table(tree_table, note=note)), encoding="utf-8")
        write_csv(comparison.by_seed, directory / "by_seed.csv")
        plot_url = write_figure(draw_comparison(comparison), directory / "comparison")
        page = render_template(
            "comparison.html",
            plan=plan,
            model_titles=MODEL_TITLES,
            main_table=main_table,
            level_table=level_table,
            tree_table=tree_table,
            plot_url=plot_url,
            format_excluded_count=format_excluded_count,
            file_names=sorted(path.name for path in directory.iterdir()),
            warnings=warnings,
            settings=metadata["settings"],
            vocabulary_sizes=sorted({int(size) for size in comparison.by_seed["words"]}),
            row_count=format_row_count(plan.corpus.groups),
            subset_sizes=format_subset_sizes(plan.splits, plan.corpus.groups),
            synthetic=plan.source.synthetic,
        )
        (directory / "index.html").write_text(page, encoding="utf-8")
        write_manifest(directory, "report", **metadata)
    return Path(output_directory, "index.html")
