"""The result of `clinical_topics.evaluate`, for use in a script or a notebook."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Self

import polars as pl
from matplotlib.figure import Figure

from clinical_topics.plotting import SYNTHETIC_NOTICE
from clinical_topics.report.export import render_template
from clinical_topics.report.figures import draw_forest
from clinical_topics.report.methods import build_methods
from clinical_topics.report.sections import build_sections, collect_tables
from clinical_topics.report.sections.auc import get_forest_data
from clinical_topics.report.summary import format_conclusion, format_macro_table, list_warnings
from clinical_topics.report.write import write_sections
from clinical_topics.study import Results
from clinical_topics.study.audit.checks import Audit
from clinical_topics.study.classification.scores import Scores


@dataclass(frozen=True, repr=False, eq=False)
class StudyReport:
    """A study's tables, conclusion and forest plot. In a notebook it displays as a summary.

    The tables equal the report's CSV files, so small cells are suppressed in them.

    Attributes
    ----------
    auc, auc_by_seed, comparisons, performance, labels, topics : polars.DataFrame
        The tables of these names. A null is undefined or suppressed.
    tables : dict of str to polars.DataFrame
        Every table, by file name without `.csv`, such as ``"table1"`` or ``"curves/roc"``.
    conclusion : str
        Which model won, if any did, and by how much.
    warnings : list of str
        Limitations to know before quoting a result.
    methods : str
        The methods text.
    path : pathlib.Path or None
        The report's page, if it was written.
    scores : Scores
        The unrounded estimates and `winner()`. They are not suppressed, so share the tables instead.
    audit : Audit
        The leakage checks. `audit.flagged` lists those that failed.
    results : Results
        The input of `write_report`. It holds row-level data.
    review_path : pathlib.Path or None
        The chart-review page, if one was written. It quotes notes.

    Notes
    -----
    In the tables, `label` is the outcome, and `low` and `high` are the 95% CI. The label `macro` is the
    macro-average, so a label of that name in the input becomes `macro (label)`. The tables are:

    auc, auc_by_seed
        Each model's AUC, with the `positives` of the whole study; and its AUC in each seed. A seed that lacks
        one of the macro-average's labels has no `macro` row.
    performance
        AUC, AUPRC (without interpolation), Brier score and calibration, with the number of `seeds` that
        define each. The intercept is at a slope of 1. The page says "not estimable" for a CI wider than 4.
    operating_points
        Sensitivity, specificity, PPV and NPV for each `target`, with the median `threshold`.
    labels
        Counts and prevalence, and the flags `in_macro`, `few_events`, `withheld` and `rounded`.
    comparisons
        The AUC of `model` minus that of `other`, with `p`, `p_holm` and the `better` one, if either is.
    floors, floor_comparisons
        The reference models' AUCs, and each model's comparison with each. These P values are adjusted
        separately.
    flow, table1
        The counts after each step, rounded to the multiple in `rounded_to`; and the study population beside
        the rows with no note. For a fixed split, `table1` also has the training and test sets.
    subgroups, sites, subgroup_performance, site_performance
        n, events and AUC per subgroup or held-out site, with its `gap` to all patients; and its calibration,
        sensitivity and specificity.
    site_spread, learning_curve
        The variation between sites, with `split_by`; and AUC by training set size, with `learning_curve`.
    audit, audit_terms
        The leakage checks, and each label's most predictive terms.
    published
        The HDDM paper's AUCs and prevalences beside this study's. It exists only for the unchanged tasks
        `phenotypes-24h` and `los-48h` on real MIMIC-III, and for built-in models under their own names.
    topics, shown_terms
        Each label's topics, never an unused one; and every word of the notes that the report shows.
    settings, grid_choices
        Each model's settings, with a word list given by its length and a file by its name; and, for a grid,
        the value that each seed chose.
    tripod
        The 52 items and subitems of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378), paraphrased.
    curves/roc, curves/calibration, curves/decision
        The curves' points. Calibration is by deciles. A figure shows only the best model's confidence band,
        and omits a curve of one point.

    Examples
    --------
    >>> import polars as pl
    >>> import clinical_topics as ct
    >>> texts = [f"{'chest pain' if index % 2 else 'dry cough'} {index}" for index in range(200)]
    >>> notes = pl.DataFrame({"text": texts, "angina": [0, 1] * 100})
    >>> report = ct.evaluate(notes, ["tfidf"], labels="angina", seeds=2, jobs=1)
    >>> report.auc.columns
    ['model', 'label', 'positives', 'auc', 'low', 'high']
    >>> report.plot_forest().savefig("forest.pdf")
    """

    auc: pl.DataFrame
    auc_by_seed: pl.DataFrame
    comparisons: pl.DataFrame
    performance: pl.DataFrame
    labels: pl.DataFrame
    topics: pl.DataFrame
    tables: dict[str, pl.DataFrame]
    conclusion: str
    warnings: list[str]
    methods: str
    path: Path | None
    scores: Scores
    audit: Audit
    results: Results
    review_path: Path | None

    @classmethod
    def from_results(cls, results: Results, output_directory: str | PathLike[str] | None = None) -> Self:
        """Build the report of a finished study.

        Parameters
        ----------
        results : Results
            From `clinical_topics.study.collect_results`.
        output_directory : str or path, optional
            Where to write the report, as `write_report` does. By default no file is written.

        Returns
        -------
        StudyReport
        """
        sections = build_sections(results)
        tables = {name: table.data for name, table in collect_tables(sections).items()}
        return cls(
            **{
                name: tables[name]
                for name in ("auc", "auc_by_seed", "comparisons", "performance", "labels", "topics")
            },
            tables=tables,
            conclusion=" ".join(format_conclusion(results)),
            warnings=list_warnings(results),
            methods=build_methods(results, sections),
            path=None if output_directory is None else write_sections(results, sections, output_directory),
            scores=results.scores,
            audit=results.audit,
            results=results,
            review_path=None,
        )

    def plot_forest(self) -> Figure:
        """Plot the AUC and 95% CI of each model on each label.

        Returns
        -------
        matplotlib.figure.Figure
            It displays in a notebook, and `savefig` writes it to a file.
        """
        return draw_forest(self.results.study, *get_forest_data(self.results))

    def __repr__(self) -> str:
        study = self.results.study
        path = None if self.path is None else str(self.path)
        notice = f" {SYNTHETIC_NOTICE}" if study.source.synthetic else ""
        return (
            f"StudyReport(models={list(study.models)}, labels={self.labels.height}, "
            f"splits={len(study.splits)}, warnings={len(self.warnings)}, path={path!r})\n"
            f"{self.conclusion}{notice}"
        )

    def _repr_html_(self) -> str:
        return render_template("notebook.html", report=self, macro_table=format_macro_table(self.results))
