"""Print the macro-average AUCs of a study by site beside those of a study on random splits.

python benchmarks/held_out_sites.py SITE_STUDY RANDOM_STUDY
"""

import sys
from pathlib import Path

import polars as pl
from printing import print_table

from clinical_topics.metrics import MACRO


def summarise_study(directory: Path) -> dict[str, list[str]]:
    """Return each model's AUC with its interval, and the standard deviation between its test sets."""
    report = directory / "report"
    per_split = pl.read_csv(report / "auc_by_seed.csv").filter(label=MACRO)
    return {
        row["model"]: [
            "{auc:.3f} ({low:.3f} to {high:.3f})".format(**row),
            f"{per_split.filter(model=row['model'])['auc'].std():.3f}",
        ]
        for row in pl.read_csv(report / "auc.csv").filter(label=MACRO).to_dicts()
    }


def main() -> None:
    by_site, at_random = (summarise_study(Path(argument)) for argument in sys.argv[1:])
    header = ["Model", "Held-out sites", "SD between folds", "Random splits", "SD between splits"]
    print_table(header, ([f"`{model}`", *by_site[model], *at_random[model]] for model in by_site))


if __name__ == "__main__":
    main()
