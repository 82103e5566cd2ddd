"""Measure the faithfulness, plausibility and speed of explanations. reports/explanations.md has the results.

    python benchmarks/explanations.py DIRECTORY faithfulness plausibility speed

Fitted predictors are kept in DIRECTORY, and so are the sentences that `plausibility` judged. `speed` needs
the package shap.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from common import DATA_DIRECTORY, measure_cpu_time
from numpy.typing import NDArray
from printing import print_table

import clinical_topics as ct
from clinical_topics.classifiers.explanations.explainer import explain_documents

type Span = tuple[int, int]

MODEL_NAMES = ("tfidf", "nblr", "hddm", "hddm-guided")
DIRECTORY = Path(sys.argv[1])
_READ_OPTIONS: dict[str, dict[str, Any]] = {
    "tcga_reports": {"group": "patient_id", "labels": ["T1", "T2", "T3", "T4", "N0", "N1", "N2", "N3", "M1"]}
}
_SAMPLE_SIZES = {"tcga_reports": 100, "openi": 400}
_DELETED_COUNT = 3
_STAY_WORD_COUNT = 1500
_TIMED_STAY_COUNT = 5
_TIMING_REPEATS = 7
# The openi labels that are findings with a naming word.
_NAMING_PATTERNS = {
    "Airspace Disease": r"air ?space",
    "Atherosclerosis": r"atheroscl",
    "Calcified Granuloma": r"granulom",
    "Calcinosis": r"calcifi",
    "Cardiomegaly": r"cardiomegal|(heart|cardi).*enlarg|enlarg.*(heart|cardi)",
    "Catheters, Indwelling": r"catheter",
    "Cicatrix": r"\bscar",
    "Deformity": r"deformit",
    "Density": r"densit",
    "Emphysema": r"emphysem",
    "Fractures, Bone": r"fractur",
    "Granuloma": r"granulom",
    "Granulomatous Disease": r"granulom",
    "Infiltrate": r"infiltrat",
    "Markings": r"marking",
    "Nodule": r"nodul",
    "Opacity": r"opaci",
    "Osteophyte": r"osteophyt",
    "Pleural Effusion": r"effusion",
    "Pulmonary Atelectasis": r"atelecta",
    "Pulmonary Congestion": r"congest",
    "Pulmonary Disease, Chronic Obstructive": r"copd|obstructive",
    "Scoliosis": r"scolio",
    "Spondylosis": r"spondyl",
    "Thickening": r"thicken",
}
# The judge shares nothing with the assertion engine. It is meant to err towards "negated".
_PRECEDING_CUE_PATTERN = r"\b(no|not|without|negative|free of|clear of|absen\w+|resolved|resolution)\b"
_FOLLOWING_CUE_PATTERN = r"\b(not|no longer|absent|resolved|cleared)\b"


@cache
def split_corpus(name: str) -> tuple[ct.Dataset, ct.Dataset]:
    """Return 80% and 20% of the corpus `name`, by a hash of the text. "stays" is a synthetic cohort."""
    if name == "stays":
        if not (DIRECTORY / "cohort").exists():
            ct.write_database(DIRECTORY / "mimic", patients=2000)
            ct.build_cohort(DIRECTORY / "mimic", "phenotypes-24h", DIRECTORY / "cohort")
        dataset = ct.read_dataset(DIRECTORY / "cohort")
    else:
        dataset = ct.read_dataset(DATA_DIRECTORY / name / f"{name}.parquet", **_READ_OPTIONS.get(name, {}))
    is_held_out = ct.Corpus(dataset.texts).text_hashes % 5 == 0
    return dataset[~is_held_out], dataset[is_held_out]


def load_predictor(corpus_name: str, model_name: str) -> ct.Classifier:
    path = DIRECTORY / f"{corpus_name}-{model_name}"
    if not path.exists():
        ct.train_classifier(split_corpus(corpus_name)[0], model_name, output_directory=path)
    return ct.load(path)


def find_sentences(text: str) -> list[Span]:
    return ct.split_sentences([text]).select("start", "end").rows()


def group_sentences(text: str) -> list[list[Span]]:
    """Return the spans of each distinct sentence of `text`."""
    groups: dict[str, list[Span]] = {}
    for start, end in find_sentences(text):
        groups.setdefault(" ".join(text[start:end].lower().split()), []).append((start, end))
    return list(groups.values())


def delete_spans(text: str, groups: Iterable[Iterable[Span]]) -> str:
    for start, end in sorted((span for group in groups for span in group), reverse=True):
        text = text[:start] + text[end:]
    return text


def measure_losses(predictor: ct.Classifier, dataset: ct.Dataset) -> NDArray:
    """Return, for each true label of a document, the log odds lost by each way of choosing 3 sentences."""
    rng = np.random.default_rng(0)
    losses = []
    explanations = explain_documents(predictor, dataset.texts, sentence_count=_DELETED_COUNT)
    for explanation, labels in zip(explanations, dataset.labels.values, strict=True):
        text = explanation.text
        groups = group_sentences(text)
        scores = predictor.scores([text, *(delete_spans(text, [group]) for group in groups)])
        label_indices = np.flatnonzero(labels == 1)
        edited_texts = []
        for index in label_indices:
            sentences = explanation[predictor.labels_[index]].sentences
            top = [[(each.start, each.end), *each.repeats] for each in sentences if each.contribution > 0]
            single_losses = scores[0, index] - scores[1:, index]
            best = [groups[i] for i in np.argsort(-single_losses)[:_DELETED_COUNT] if single_losses[i] > 0]
            random = [groups[i] for i in rng.choice(len(groups), _DELETED_COUNT, replace=False)]
            edited_texts += [delete_spans(text, choice) for choice in (top, best, random)]
        edited_scores = predictor.scores(edited_texts).reshape(len(label_indices), 3, -1)
        losses += [scores[0, index] - edited_scores[row, :, index] for row, index in enumerate(label_indices)]
    return np.array(losses)


def iter_faithfulness_rows() -> Iterator[list[Any]]:
    for corpus_name, sample_size in _SAMPLE_SIZES.items():
        held_out = split_corpus(corpus_name)[1]
        has_label = (held_out.labels.values == 1).any(axis=1)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(has_label)).tolist()
        eligible_rows = (row for row in rows if len(group_sentences(held_out.texts[row])) > _DELETED_COUNT)
        sample = held_out[[row for _, row in zip(range(sample_size), eligible_rows, strict=False)]]
        for model_name in MODEL_NAMES:
            losses = measure_losses(load_predictor(corpus_name, model_name), sample)
            top, best, random = losses.mean(axis=0)
            means = (f"{value:.3f}" for value in (top, best, random))
            yield [corpus_name, model_name, len(losses), *means, f"{top / best:.1%}"]


def is_affirmed(label: str, sentence: str) -> bool:
    """Return whether `sentence` names the finding `label`, with no negation cue on either side."""
    before, *after = re.split(_NAMING_PATTERNS[label], sentence.lower(), maxsplit=1)
    return bool(after) and not (
        re.search(_PRECEDING_CUE_PATTERN, before) or re.search(_FOLLOWING_CUE_PATTERN, after[-1])
    )


def iter_plausibility_rows() -> Iterator[list[Any]]:
    held_out = split_corpus("openi")[1]
    for model_name in MODEL_NAMES:
        predictor = load_predictor("openi", model_name)
        explanations = explain_documents(predictor, held_out.texts, labels=list(_NAMING_PATTERNS))
        records = []
        for explanation, values in zip(explanations, held_out.labels.values, strict=True):
            text = explanation.text
            for label, result in explanation.labels.items():
                if values[held_out.labels.names.index(label)] == 1:
                    top = [text[each.start : each.end] for each in result.sentences if each.contribution > 0]
                    sentence = next(iter(top), "")
                    records.append((label, result.probability, sentence, is_affirmed(label, sentence)))
        table = pl.DataFrame(records, ["label", "probability", "sentence", "is_affirmed"], orient="row")
        table.write_csv(DIRECTORY / f"top-sentences-{model_name}.csv")
        row: list[Any] = [model_name]
        for subset in table.filter(pl.col("probability") >= 0.5), table:
            row += [len(subset), f"{subset['is_affirmed'].mean():.1%}"]
        yield row


def select_texts(name: str) -> list[str]:
    """Return the held-out texts of the corpus `name` whose length is nearest to 1,500 words."""
    texts = split_corpus(name)[1].texts.to_list()
    return sorted(texts, key=lambda text: abs(len(text.split()) - _STAY_WORD_COUNT))[:_TIMED_STAY_COUNT]


def tokenize_sentences(text: str, return_offsets_mapping: bool = True) -> dict[str, list[Any]]:
    """Split `text` for SHAP's masker, which takes a function like a Hugging Face tokenizer."""
    spans = _find_cached_sentences(text)
    return {"input_ids": [text[start:end] for start, end in spans], "offset_mapping": spans}


_find_cached_sentences = cache(find_sentences)


def iter_speed_rows() -> Iterator[list[Any]]:
    import shap

    texts = select_texts("stays")
    for model_name in MODEL_NAMES:
        predictor = load_predictor("stays", model_name)
        masker = shap.maskers.Text(tokenize_sentences)
        shap_explainer = shap.Explainer(lambda batch, model=predictor: model.scores(list(batch)), masker)
        shap_explainer([texts[0][:400]], silent=True)  # Compile both explainers' kernels.
        predictor.explain_text(texts[0][:400])
        seconds = np.mean(
            [
                np.median([measure_cpu_time(predictor.explain_text, text)[1] for _ in range(_TIMING_REPEATS)])
                for text in texts
            ]
        )
        shap_seconds = measure_cpu_time(lambda run=shap_explainer: run(texts, silent=True))[1] / len(texts)
        word_count = np.mean([len(text.split()) for text in texts])
        sentence_count = np.mean([len(find_sentences(text)) for text in texts])
        sizes = f"{word_count:,.0f}", f"{sentence_count:.0f}", len(predictor.labels_)
        yield [
            model_name,
            *sizes,
            f"{seconds * 1e3:.0f}",
            f"{shap_seconds * 1e3:,.0f}",
            f"{shap_seconds / seconds:.0f}",
        ]


_TABLES = {
    "faithfulness": (
        ["Corpus", "Model", "Cases", "Top 3", "Leave-one-out", "Random", "Top 3 / leave-one-out"],
        iter_faithfulness_rows,
    ),
    "plausibility": (
        ["Model", "True positives", "Affirmed", "All positives", "Affirmed"],
        iter_plausibility_rows,
    ),
    "speed": (
        ["Model", "Words", "Sentences", "Labels", "`explain_text`, ms", "SHAP, ms", "Ratio"],
        iter_speed_rows,
    ),
}

if __name__ == "__main__":
    for table_name in sys.argv[2:]:
        header, iter_rows = _TABLES[table_name]
        print_table(header, iter_rows())
