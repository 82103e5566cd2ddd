"""Time commands in fresh processes, each beside a baseline from baselines.py.

python benchmarks/commands.py commands|windows [PATIENTS] | notes [COUNT ...] | models [MODEL ...]
"""

import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from printing import print_table
from processes import (
    COMMAND,
    ResourceUsage,
    ensure_synthetic_cohort,
    ensure_synthetic_database,
    measure_process,
)

from clinical_topics.estimators.registry import CLASSIFIERS, FEATURIZERS

type Rows = Iterator[list[str]]
BASELINES = Path(__file__).resolve().with_name("baselines.py")
# `common` imports large libraries, which would count towards each child's peak memory.
DATA_DIRECTORY = Path(os.environ.get("CLINICAL_TOPICS_DATA", "../shared/data")).resolve()
SEED = 11  # No default was tuned on this seed.
MAX_EXPLAINED_NOTES = 500
# Each command, its baseline's function and arguments, and what that is. Later ones read earlier outputs.
COMMANDS = [
    ("synth mimic --patients {patients} --seed {seed}", "copy_notes {notes}", "DuckDB copies the notes"),
    ("cohort mimic --task phenotypes-24h --out cohort", "scan_notes {notes}", "DuckDB scans the notes"),
    (
        "concepts cohort --terminology mimic/terminology.tsv --out mentions.parquet",
        "match_aliases mimic/terminology.tsv cohort",
        "Polars matches the aliases",
    ),
    ("fit cohort --out model", "fit_model cohort", "LSA"),
    ("featurize model cohort --out features.parquet", "write_features cohort", "Pickled LSA"),
    ("topics model cohort --out explorer", "write_top_words", "LSA's top words"),
    ("name-topics model --out names.csv", "write_top_words", "LSA's top words"),
    ("rating-sheet model --out sheets", "write_top_words", "LSA's top words"),
    ("train cohort --out predictor", "train_predictor cohort", "LSA and logistic regression"),
    (
        "predict predictor cohort --out predictions.parquet",
        "write_predictions cohort",
        "That pipeline, pickled",
    ),
    (
        "explain predictor sample.parquet --out explained",
        "write_explanations sample.parquet",
        "That pipeline, without each sentence",
    ),
    (
        "evaluate cohort --models hddm,tfidf --seeds 2 --out study",
        "cross_validate cohort",
        "`cross_val_score` of LSA and TF-IDF",
    ),
    ("compare cohort --seeds 1 --out comparison", "compute_perplexity cohort", "scikit-learn's LDA"),
]
# Each command that applies a model, with the model and the name of its function and of its baseline's.
APPLY_COMMANDS = [
    ("featurize", "model", "write_features", "rows.parquet"),
    ("predict", "predictor", "write_predictions", "rows.parquet"),
    ("explain", "predictor", "write_explanations", "explained"),
]
WRITE_SAMPLE_SCRIPT = """
import polars as pl, clinical_topics as ct
pl.DataFrame({'text': ct.read_dataset('cohort').texts[:20]}).write_parquet('sample.parquet')
"""
# Brief training changes neither a model's size nor its speed. The last lines fill Numba's cache.
TRAIN_BRIEFLY_SCRIPT = """
import sys, clinical_topics as ct
notes = ct.read_dataset(sys.argv[1], group='none')[:1000]
predictor = ct.TextClassifier(ct.HDDM(steps=20)).fit(notes.texts, notes.labels)
predictor.save('predictor')
predictor.featurizer_.save('model')
predictor.explain(notes.texts[:1])
predictor.explain_text(notes.texts[0])
"""
REPEAT_NOTES_SCRIPT = """
import sys, polars as pl
notes = pl.read_parquet(sys.argv[1], columns=['text'])
for count in map(int, sys.argv[2:]):
    rows = pl.int_range(count, eager=True) % len(notes)
    notes[rows].write_parquet(f'{count}.parquet', row_group_size=10_000)
"""
# Writes 200 of MedMentions' abstracts, labelled with which of five semantic types they mention.
WRITE_ABSTRACTS_SCRIPT = """
import sys, polars as pl
from pathlib import Path
from clinical_topics.data import read_pubtator
documents, mentions = read_pubtator(next(Path(sys.argv[1]).glob('corpus_pubtator*.txt.gz')))
mentions = mentions.filter(pl.col('semantic_type').is_in(['T047', 'T061', 'T121', 'T023', 'T191']))
labels = mentions.group_by('doc_id').agg(labels=pl.col('semantic_type').unique().sort())
table = documents.join(labels, 'doc_id', maintain_order='left')
table[:200].with_columns(patient_id='doc_id').write_parquet('abstracts.parquet')
"""


def run_command(root: Path, line: str) -> ResourceUsage:
    return measure_process(COMMAND, *shlex.split(line), directory=root)


def run_python(root: Path, *arguments: object) -> ResourceUsage:
    return measure_process(sys.executable, *arguments, directory=root)


def format_usage(usage: ResourceUsage) -> list[str]:
    return [f"{usage.seconds:.1f}", f"{usage.cpu_seconds:.1f}", f"{usage.peak_gb:.2f}"]


def benchmark_commands(root: Path, patient_count: str = "1000") -> Rows:
    yield ["Command", "Seconds", "CPU s", "Peak GB", "Baseline", "Seconds", "CPU s", "Peak GB"]
    values = {"patients": patient_count, "seed": SEED, "notes": "mimic/NOTEEVENTS.csv.gz"}
    for line, baseline, description in COMMANDS:
        name = line.split()[0]
        if name == "explain":
            run_python(root, "-c", WRITE_SAMPLE_SCRIPT)
        usage = run_command(root, line.format(**values))
        baseline_usage = run_python(root, BASELINES, *baseline.format(**values).split())
        yield [f"`{name}`", *format_usage(usage), description, *format_usage(baseline_usage)]
    yield [
        "`--help`",
        *format_usage(run_command(root, "--help")),
        "Python alone",
        *format_usage(run_python(root, "-c", "")),
    ]


def benchmark_notes(root: Path, *counts: str) -> Rows:
    """Apply saved models to `counts` short notes. Python is timed up to 100,000, beyond which it is equal."""
    yield ["Command", "Notes", "Interface", "Seconds", "CPU s", "Peak GB"]
    note_counts = [int(count) for count in counts or (1, 100_000)]
    explained_counts = sorted({min(count, MAX_EXPLAINED_NOTES) for count in note_counts})
    source = DATA_DIRECTORY / "openi" / "openi.parquet"
    run_python(root, "-c", REPEAT_NOTES_SCRIPT, source, *note_counts, *explained_counts)
    run_python(root, "-c", TRAIN_BRIEFLY_SCRIPT, source)
    for function in "fit_model", "train_predictor":
        run_python(root, BASELINES, function, source)
    for name, model, function, output in APPLY_COMMANDS:
        for count in explained_counts if name == "explain" else note_counts:
            path = f"{count}.parquet"
            call = f"ct.{function}({model!r}, {path!r}, {output!r}, markup='strip')"
            interfaces = {
                "Command": [COMMAND, name, model, path, "--out", output, "--markup", "strip"],
                "Python": [sys.executable, "-c", f"import clinical_topics as ct; {call}"],
                "scikit-learn": [sys.executable, BASELINES, function, path],
            }
            if count > 100_000:
                del interfaces["Python"]
            for interface, command in interfaces.items():
                usage = measure_process(*command, directory=root)
                yield [f"`{name}`", f"{count:,}", interface, *format_usage(usage)]


def benchmark_windows(root: Path, patient_count: str = "4652") -> Rows:
    """Compare six-hour cumulative windows, and MEDS events, with one row per stay."""
    yield ["Task", "Output", "Seconds", "CPU s", "Peak GB"]
    cohorts = {
        "phenotypes-24h": ensure_synthetic_cohort(root, int(patient_count), SEED),
        "los-48h": root / "los",
    }
    database = ensure_synthetic_database(root, int(patient_count), SEED)
    measure_process(COMMAND, "cohort", database, "--task", "los-48h", "--out", cohorts["los-48h"])
    run_python(root, "-c", TRAIN_BRIEFLY_SCRIPT, cohorts["phenotypes-24h"])
    outputs = {
        "A row per stay": "--out rows.parquet",
        "Cumulative windows": "--window-hours 6 --cumulative --out rows.parquet",
        "MEDS events": "--format meds --out meds",
    }
    for task, cohort in cohorts.items():
        for output, options in outputs.items():
            yield [
                f"`{task}`",
                output,
                *format_usage(run_command(root, f"featurize model {cohort.name} {options}")),
            ]


def benchmark_models(root: Path, *names: str) -> Rows:
    yield ["Model", "Fit, CPU s", "Apply, CPU s", "Peak GB"]
    run_python(root, "-c", WRITE_ABSTRACTS_SCRIPT, DATA_DIRECTORY / "medmentions")
    for name in names or [*FEATURIZERS, *CLASSIFIERS]:
        fit_command, apply_command = ("train", "predict") if name in CLASSIFIERS else ("fit", "featurize")
        usages = [
            run_command(root, f"{fit_command} abstracts.parquet --model {name} --out {name}"),
            run_command(root, f"{apply_command} {name} abstracts.parquet --out rows.parquet"),
        ]
        peak_gb = max(usage.peak_gb for usage in usages)
        yield [f"`{name}`", *(f"{usage.cpu_seconds:.1f}" for usage in usages), f"{peak_gb:.2f}"]


if __name__ == "__main__":
    benchmarks = {
        "commands": benchmark_commands,
        "notes": benchmark_notes,
        "windows": benchmark_windows,
        "models": benchmark_models,
    }
    with tempfile.TemporaryDirectory() as root:
        rows = benchmarks[sys.argv[1]](Path(root), *sys.argv[2:])
        print_table(next(rows), rows)
