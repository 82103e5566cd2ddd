"""Measure what each step of the clinical text handling contributes, on the development halves.

python benchmarks/text_handling.py ablation tcga_reports,openi,ohsumed
python benchmarks/text_handling.py template tfidf,lda,hddm
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from development import make_splits, read_development_half, score_classifier
from printing import print_table

from clinical_topics import Corpus, TextClassifier, Tokenizer
from clinical_topics.classifiers import Classifier
from clinical_topics.cohort import build_cohort
from clinical_topics.config import Config, make_classifier
from clinical_topics.data import read_dataset
from clinical_topics.estimators.featurizer import LabeledCorpus
from clinical_topics.synthetic import write_database
from clinical_topics.text.tokenizer import STEPS

type Rows = Iterator[list[object]]
PLAIN_WORDS = Tokenizer(plain_words=True)
NEGATIVE_REVIEW = """

Review of Systems:
Constitutional: No fever, chills or weight loss.
Cardiovascular: No chest pain, palpitations, atrial fibrillation, heart failure or edema.
Respiratory: Denies cough, wheezing and shortness of breath. No pneumonia or pleural effusion.
Gastrointestinal: No nausea, vomiting, melena or abdominal pain.
Genitourinary: Negative for dysuria and renal failure.
Neurologic: No headache, seizure or stroke.
"""


def make_model(name: str, tokenizer: Tokenizer) -> Classifier:
    classifier = make_classifier(name, Config(), seed=0)
    key = "featurizer__tokenizer" if isinstance(classifier, TextClassifier) else "tokenizer"
    return classifier.set_params(**{key: tokenizer})


def measure_ablation(corpus_names: list[str]) -> Rows:
    tokenizers = {"Plain words": PLAIN_WORDS, "Clinical terms": Tokenizer()}
    tokenizers |= {f"without {step}": Tokenizer(disable=(step,)) for step in STEPS}
    columns = [(corpus, model) for corpus in corpus_names for model in ("tfidf", "nblr")]
    yield ["Macro AUC (average precision)", *(f"{corpus}, {model}" for corpus, model in columns)]
    for title, tokenizer in tokenizers.items():
        yield [title, *(score_classifier(make_model(model, tokenizer), corpus) for corpus, model in columns)]


def build_synthetic_cohort() -> LabeledCorpus:
    with tempfile.TemporaryDirectory() as directory:
        write_database(Path(directory, "mimic"), 2000)
        build_cohort(Path(directory, "mimic"), "phenotypes-24h", Path(directory, "cohort"))
        dataset = read_dataset(Path(directory, "cohort"))
    assert dataset.labels is not None
    return LabeledCorpus(Corpus(dataset.texts, dataset.groups), dataset.labels.values, dataset.labels.names)


def measure_largest_rise(classifier: Classifier, data: LabeledCorpus) -> str:
    """Return the largest rise of a label's mean probability when `NEGATIVE_REVIEW` is appended."""
    [split] = make_splits(data, 1)
    validation = data.corpus[split.validation], data.labels[split.validation]
    classifier.fit(data.corpus[split.train], data.labels[split.train], validation=validation)
    texts = data.corpus[split.test].texts
    rises = np.mean(
        classifier.predict_proba(texts + NEGATIVE_REVIEW) - classifier.predict_proba(texts), axis=0
    )
    return f"{rises.max():.3f} ({data.label_names[rises.argmax()]})"


def measure_template(model_names: list[str]) -> Rows:
    corpora = {"synthetic phenotypes": build_synthetic_cohort(), "openi": read_development_half("openi")}
    yield ["Largest rise", "Corpus", "Plain words", "Clinical terms"]
    for model in model_names:
        for name, data in corpora.items():
            classifiers = (make_model(model, tokenizer) for tokenizer in (PLAIN_WORDS, Tokenizer()))
            yield [model, name, *(measure_largest_rise(classifier, data) for classifier in classifiers)]


if __name__ == "__main__":
    rows = {"ablation": measure_ablation, "template": measure_template}[sys.argv[1]](sys.argv[2].split(","))
    print_table(next(rows), rows)
