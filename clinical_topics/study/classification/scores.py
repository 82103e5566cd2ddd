"""AUC tables, paired comparisons between models, and the winner."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, compress, product

import numpy as np
import polars as pl

from clinical_topics.metrics import MACRO
from clinical_topics.metrics.statistics import ALPHA, adjust_holm
from clinical_topics.privacy import Mask
from clinical_topics.privacy.rounding import SUPPRESSED_DECIMALS
from clinical_topics.study.classification.intervals import tabulate_auc, tabulate_auc_difference
from clinical_topics.study.classification.resamples import Resamples

_KEY_SCHEMA = dict.fromkeys(["model", "other", "label"], pl.String)
_COMPARISON_SCHEMA = _KEY_SCHEMA | dict.fromkeys(["difference", "low", "high", "p"], pl.Float64)


@dataclass(frozen=True)
class Scores:
    """The AUCs of a study. Each table has a row per label and one for "macro". Null is an undefined value.

    Attributes
    ----------
    auc : polars.DataFrame
        Columns model, label, auc, low and high (the 95% CI), and seeds (the splits that define the AUC).
    per_seed : polars.DataFrame
        Columns model, seed, label and auc.
    comparisons : polars.DataFrame
        For each pair of models: model, other, label, difference (model minus other), low, high, p, p_holm,
        and better (the better model if p_holm is below 0.05).
    reference_auc, reference_comparisons : polars.DataFrame
        The same as `auc` and `comparisons`, for the reference models that use no words.
    macro_labels : tuple of str
        The labels in the macro-average.
    """

    auc: pl.DataFrame
    per_seed: pl.DataFrame
    comparisons: pl.DataFrame
    reference_auc: pl.DataFrame
    reference_comparisons: pl.DataFrame
    macro_labels: tuple[str, ...]

    def __repr__(self) -> str:
        rows = self.auc.filter(label=MACRO)["model", "auc"].rows()
        macro_auc = {model: auc and round(auc, SUPPRESSED_DECIMALS) for model, auc in rows}
        return f"Scores(macro_auc={macro_auc}, winner={self.winner()!r})"

    def winner(self, label: str = MACRO) -> str | None:
        """Return the model that beats every other model after Holm's adjustment.

        Parameters
        ----------
        label : str, default "macro"
            The label on which the models are compared.

        Returns
        -------
        str or None
            The model's name, or None if no model beats all others or there is only one model.

        Examples
        --------
        >>> from clinical_topics.data import read_dataset
        >>> from clinical_topics.study import collect_results, open_folder, plan_study, run_study
        >>> texts = [f"{word} note{index}" for index, word in enumerate(["stable", "anuria"] * 50)]
        >>> dataset = read_dataset(pl.DataFrame({"text": texts, "aki": [0, 1] * 50}), labels=["aki"])
        >>> with open_folder("study", plan_study(dataset, ["tfidf"], 2, floors=False)) as directory:
        ...     run_study(directory)
        ...     results = collect_results(directory)
        >>> print(results.scores.winner())
        None
        """
        better = self.comparisons.filter(label=label)["better"].drop_nulls().to_list()
        other_count = self.auc["model"].n_unique() - 1
        return next((model for model in better if better.count(model) == other_count), None)

    def get_best_model(self) -> str:
        """Return the model with the highest macro AUC, whether or not its lead is significant."""
        macro = self.auc.filter(label=MACRO)
        return macro["model"][macro["auc"].arg_max() or 0]


def score_models(
    resamples: Resamples, reference_models: Sequence[str] = (), in_macro: Mask | None = None
) -> Scores:
    """Tabulate and compare the AUCs. `reference_models` have separate Holm families, and never win.

    `in_macro` selects the labels of the macro-average. The default is every label that has an AUC.
    """
    names = list(resamples.splits[0].scores)
    models = [name for name in names if name not in reference_models]
    if in_macro is None:
        in_macro = resamples.find_ranked_labels(models)
    auc = pl.concat(tabulate_auc(resamples, name, in_macro) for name in names)
    return Scores(
        auc=auc.filter(pl.col("model").is_in(models)),
        per_seed=pl.concat(_tabulate_seeds(resamples, name, in_macro) for name in models),
        comparisons=_compare_models(resamples, combinations(models, 2), in_macro),
        reference_auc=auc.filter(~pl.col("model").is_in(models)),
        reference_comparisons=_compare_models(resamples, product(models, reference_models), in_macro),
        macro_labels=tuple(compress(resamples.labels, in_macro)),
    )


def _tabulate_seeds(resamples: Resamples, model: str, in_macro: Mask) -> pl.DataFrame:
    """Tabulate each split's AUCs. Its macro-average is null if any label `in_macro` is."""
    aucs = resamples.get_aucs(model)[: len(resamples.splits)]
    with np.errstate(invalid="ignore"):
        aucs = np.column_stack([aucs, aucs[:, in_macro].sum(axis=1) / in_macro.sum()])
    return pl.concat(
        pl.DataFrame({"model": model, "seed": seed, "label": [*resamples.labels, MACRO], "auc": values})
        for seed, values in enumerate(aucs)
    ).fill_nan(None)


def _compare_models(resamples: Resamples, pairs: Iterable[tuple[str, str]], in_macro: Mask) -> pl.DataFrame:
    """Test `pairs` in two Holm families: all pairs on all labels, and all pairs on the macro-average."""
    tables = [pl.DataFrame(schema=_COMPARISON_SCHEMA)]
    for model, other in pairs:
        differences = resamples.get_aucs(model) - resamples.get_aucs(other)
        table = tabulate_auc_difference(resamples, differences, in_macro)
        table = table.with_columns(model=pl.lit(model), other=pl.lit(other), difference="value")
        tables.append(table.select(list(_COMPARISON_SCHEMA)))
    table = pl.concat(tables)
    p_values = table["p"].to_numpy().reshape(-1, len(resamples.labels) + 1)
    higher_model = pl.when(pl.col("difference") > 0).then("model").otherwise("other")
    adjusted = np.hstack([adjust_holm(p_values[:, :-1]), adjust_holm(p_values[:, -1:])])
    table = table.with_columns(p_holm=adjusted.ravel()).fill_nan(None)
    return table.with_columns(better=pl.when(pl.col("p_holm") < ALPHA).then(higher_model))
