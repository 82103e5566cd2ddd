"""Measure seeded topics on openi, and how much a child topic's terms repeat its parent's.

python benchmarks/readable_topics.py seeds lda,hddm [development]
python benchmarks/readable_topics.py tree mtsamples,tcga_reports
"""

import sys
import zlib

import numpy as np
import polars as pl
from common import DATA_DIRECTORY
from printing import print_table

from clinical_topics import HDDM, Corpus
from clinical_topics.data import read_dataset
from clinical_topics.estimators.registry import get_featurizer_class
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.metrics.coherence import compute_c_v, compute_npmi, compute_pairwise_npmi
from clinical_topics.topics.tree import WORD_POOL_SIZE, compute_topic_overlap, select_top_words

# Model-written from the labels' names and their usual synonyms, before any fit.
SEED_WORDS = {
    "Cardiomegaly": ["cardiomegaly", "enlarged heart", "heart is enlarged", "cardiac enlargement"],
    "Pleural Effusion": ["effusion", "effusions", "pleural fluid"],
    "Pulmonary Atelectasis": ["atelectasis", "atelectatic", "collapse"],
    "Opacity": ["opacity", "opacities", "opacification"],
    "Cicatrix": ["scar", "scars", "scarring"],
    "Calcified Granuloma": ["calcified granuloma", "calcified granulomas", "calcified granulomata"],
    "Nodule": ["nodule", "nodules", "nodular"],
    "Emphysema": ["emphysema", "emphysematous"],
    "Fractures, Bone": ["fracture", "fractures"],
    "Scoliosis": ["scoliosis", "dextroscoliosis", "levoscoliosis", "curvature"],
    "Atherosclerosis": ["atherosclerosis", "atherosclerotic"],
    "Catheters, Indwelling": ["catheter", "picc", "central line", "port"],
}


def measure_seeding(model_name: str, is_development: bool) -> None:
    """Print each label's held-out AUC from its seeded topic, and from an unseeded model's best topic.

    The models fit the development half and are tested on the other. With `is_development`, both sets come
    from the development half.
    """
    dataset = read_dataset(DATA_DIRECTORY / "openi/openi.parquet")
    assert dataset.labels is not None
    corpus = Corpus(dataset.texts)
    is_training = np.array([zlib.crc32(str(identifier).encode()) % 2 == 0 for identifier in dataset.ids])
    is_test = ~is_training
    if is_development:
        is_test = is_training & (corpus.text_hashes % 3 == 0)
        is_training &= ~is_test
    is_test &= ~np.isin(corpus.text_hashes, corpus.text_hashes[is_training])
    training, test = corpus[np.flatnonzero(is_training)], corpus[np.flatnonzero(is_test)]
    labels = dataset.labels.values[is_test][:, [dataset.labels.names.index(name) for name in SEED_WORDS]]

    aucs = []
    for seed in range(1 if is_development else 3):
        model_class = get_featurizer_class(model_name)
        unseeded = model_class(random_state=seed).fit(training).transform(test)
        model = model_class(seed_words=SEED_WORDS, random_state=seed).fit(training)
        seeded = model.transform(test)[:, [model.get_seeded_topics()[name] for name in SEED_WORDS]]
        best = [compute_auc(np.broadcast_to(y[:, None], unseeded.shape), unseeded).max() for y in labels.T]
        aucs.append([best, compute_auc(labels, seeded)])
    unseeded_aucs, seeded_aucs = np.swapaxes(aucs, 0, 1)
    columns = labels.sum(axis=0), unseeded_aucs.T, seeded_aucs.T
    rows = [
        [
            name,
            int(count),
            f"{before.mean():.3f}",
            f"{after.mean():.3f}",
            f"{sum(after > before)}/{len(after)}",
        ]
        for name, count, before, after in zip(SEED_WORDS, *columns, strict=True)
    ]
    wins = seeded_aucs > unseeded_aucs
    rows.append(
        ["Mean", "", f"{unseeded_aucs.mean():.3f}", f"{seeded_aucs.mean():.3f}", f"{wins.sum()}/{wins.size}"]
    )
    print(
        f"\n{len(training):,} training and {len(test):,} test reports. Missing: {model.missing_seed_words_}\n"
    )
    print_table([model_name, "Positives", "Best unseeded topic", "Seeded topic", "Fits won"], rows)


def measure_tree(corpus_name: str) -> None:
    """Print, for three rankings of a default HDDM's terms, the overlap with the parent and the coherence."""
    corpus = Corpus(pl.read_parquet(DATA_DIRECTORY / corpus_name / f"{corpus_name}.parquet")["text"])
    model = HDDM().fit(corpus)
    tokens = model.term_counter_.tokenize(corpus)
    components, levels, allowed = model.components_, model.levels_, model.displayable_words_
    rankings = {
        "Most probable": model.select_top_word_indices(8, allowed, pool=0),
        "Specific within the level": select_top_words(components, levels, 8, WORD_POOL_SIZE, allowed),
        "Displayed": model.select_top_word_indices(8, allowed),
    }
    children = np.flatnonzero(model.parents_ >= 0)
    complete = [child for child in children if all(len(lists[child]) == 8 for lists in rankings.values())]
    rows = []
    for title, lists in rankings.items():
        count = sum(np.isin(lists[child], lists[model.parents_[child]]).sum() >= 6 for child in children)
        words = np.array([lists[child] for child in complete])
        npmi = compute_npmi(compute_pairwise_npmi(words, tokens, 10)).mean()
        c_v = compute_c_v(compute_pairwise_npmi(words, tokens, 110)).mean()
        mass = np.take_along_axis(components[complete], words, axis=1).sum(axis=1).mean()
        rows.append(
            [title, f"{count} ({count / len(children):.1%})", f"{npmi:.3f}", f"{c_v:.3f}", f"{mass:.3f}"]
        )
    overlaps = compute_topic_overlap(components, components)[children, model.parents_[children]]
    print(
        f"\n{len(children)} children; {len(complete)} have 8 terms; {sum(overlaps > 0.9)} overlap by > 0.9\n"
    )
    print_table([corpus_name, "Share 6 of 8", "NPMI", "C_v", "Probability of the 8"], rows)


if __name__ == "__main__":
    for name in sys.argv[2].split(","):
        if sys.argv[1] == "seeds":
            measure_seeding(name, "development" in sys.argv)
        else:
            measure_tree(name)
