"""Print Markdown tables from the directories that `evaluate` wrote.

python benchmarks/auc_table.py labels STUDY       the per-label table
python benchmarks/auc_table.py models STUDY ...   macro AUC, and tfidf's on the same splits
python benchmarks/auc_table.py corpora STUDY ...  macro AUC and average precision, for one study per corpus
"""

import json
import sys
from pathlib import Path

import polars as pl
from printing import print_table


def read_report_table(study: str, name: str) -> pl.DataFrame:
    return pl.read_csv(Path(study, "report", f"{name}.csv"))


def print_label_table(study: str) -> None:
    numbers = (pl.col(name).map_elements("{:.3f}".format) for name in ("auc", "low", "high"))
    cells = read_report_table(study, "auc").select(
        "label",
        pl.col("positives").cast(str).fill_null(""),
        "model",
        cell=pl.format("{} ({} to {})", *numbers),
    )
    table = cells.pivot("model", index=["label", "positives"])
    print_table(["Label", "Positives", *table.columns[2:]], map(list, table.rows()))


def read_seed_aucs(study: str) -> pl.DataFrame:
    """Read the per-seed AUCs, appending any non-default head to the model name."""
    settings = json.loads(Path(study, "manifest.json").read_bytes())["settings"]
    heads = {name: model_settings.get("head", "logistic") for name, model_settings in settings.items()}
    titles = {
        name: f"`{name}`" if head == "logistic" else f"`{name}`, {head}" for name, head in heads.items()
    }
    table = read_report_table(study, "auc_by_seed").filter(pl.col("model").is_in(titles))
    return table.with_columns(pl.col("model").replace(titles))


def print_model_table(*studies: str) -> None:
    scores = pl.concat(map(read_seed_aucs, studies))
    scores = scores.unique(["model", "seed", "label"], keep="first").drop_nulls()
    if scores.group_by("model", "seed").len()["len"].n_unique() > 1:
        sys.exit("These runs define different labels, so their macro AUCs are not comparable.")
    macro = scores.filter(label="macro")
    paired = macro.join(macro.filter(model="`tfidf`").select("seed", tfidf="auc"), on="seed")
    means = paired.group_by("model").agg(pl.len(), pl.mean("auc", "tfidf")).sort("auc", descending=True)
    print_table(
        ["Model", "Seeds", "Macro AUC", "`tfidf`, same splits", "Error against `tfidf`'s"],
        (
            [name, seed_count, f"{auc:.3f}", f"{tfidf_auc:.3f}", f"{(1 - auc) / (1 - tfidf_auc) - 1:+.0%}"]
            for name, seed_count, auc, tfidf_auc in means.rows()
        ),
    )


def print_corpus_table(*studies: str) -> None:
    rows = []
    for study in studies:
        auc = read_report_table(study, "auc").filter(label="macro")
        precision = read_report_table(study, "performance").filter(label="macro", measure="auprc")
        intervals = (
            f"{value:.3f} ({low:.3f} to {high:.3f})" for value, low, high in auc["auc", "low", "high"].rows()
        )
        rows.append([f"`{Path(study).name}`, AUC", *intervals])
        rows.append(
            [
                "Average precision",
                *(f"{value:.3f}" if value else "suppressed" for value in precision["value"]),
            ]
        )
    print_table(["", *(f"`{model}`" for model in auc["model"])], rows)


if __name__ == "__main__":
    commands = {"labels": print_label_table, "models": print_model_table, "corpora": print_corpus_table}
    commands[sys.argv[1]](*sys.argv[2:])
