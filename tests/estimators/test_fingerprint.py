import json
import os
import subprocess
import sys
import threading

import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from clinical_topics import LDA, InputError, Tokenizer
from clinical_topics.config import Config, make_classifier

NOTEBOOK_CELL = """
from dataclasses import dataclass
from sklearn.feature_extraction.text import CountVectorizer
from clinical_topics import TFIDF

POWER = 2

def transform_counts(counts):
    return counts.power(POWER)

@dataclass(eq=False, repr=False)
class PowerCounts(TFIDF):
    scale: float = 1

    def _transform(self, corpus):
        return transform_counts(self.count_words(corpus))

featurizer = PowerCounts()
pipeline = CountVectorizer(preprocessor=lambda text: text[:POWER].lower(), stop_words={"aa", "bb", "cc"})
"""


def get_fingerprint(model, seed=0):
    return json.dumps(make_classifier(model, Config(), seed).get_fingerprint(), sort_keys=True)


def get_cell_fingerprint(source, variable):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return get_fingerprint(namespace[variable])


@pytest.mark.parametrize(
    ("variable", "old", "new"),
    [
        ("featurizer", "POWER = 2", "POWER = 3"),
        ("featurizer", "counts.power(POWER)", "counts * POWER"),
        ("featurizer", "self.count_words(corpus)", "self.count_words(corpus).sign()"),
        ("pipeline", "POWER = 2", "POWER = 3"),
        ("pipeline", "lower", "upper"),
        ("pipeline", '"cc"', '"dd"'),
    ],
)
def test_fingerprint_of_notebook_model_changes_only_when_code_is_edited(variable, old, new):
    original = get_cell_fingerprint(NOTEBOOK_CELL, variable)
    assert get_cell_fingerprint("\n" + NOTEBOOK_CELL, variable) == original
    assert get_cell_fingerprint(NOTEBOOK_CELL.replace(old, new), variable) != original


def test_fingerprint_in_new_process_changes_only_when_module_is_edited(tmp_path):
    module_path = tmp_path / "user_models.py"
    script = (
        "import user_models; from clinical_topics.config import Config, make_classifier;"
        "models = user_models.featurizer, user_models.pipeline;"
        "print([make_classifier(model, Config(), 0).get_fingerprint() for model in models])"
    )

    def run_script(source, hash_seed):
        module_path.write_text(source)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        return subprocess.check_output([sys.executable, "-Bc", script], cwd=tmp_path, env=environment)

    original = run_script(NOTEBOOK_CELL, "1")
    assert run_script(NOTEBOOK_CELL, "2") == original
    assert run_script(NOTEBOOK_CELL + "import math\n", "1") != original


def test_fingerprint_with_different_parameters_grid_or_seed_differs():
    models = [
        LDA(2),
        LDA(3),
        LDA([2, 3]),
        LDA([2, 4]),
        make_pipeline(LDA(2), LinearSVC()),
        make_pipeline(LDA(2, tokenizer=Tokenizer(exclude=("hopewell",))), LinearSVC()),
        make_pipeline(LDA(2), LinearSVC(tol=0.1)),
    ]
    fingerprints = [get_fingerprint(model, seed) for model in models for seed in (0, 1)]
    assert len(set(fingerprints)) == len(fingerprints)
    assert "hopewell" not in "".join(fingerprints)


def test_fingerprint_with_unpicklable_closure_raises():
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be pickled"):
        get_fingerprint(CountVectorizer(preprocessor=lambda text: lock and text))
