import subprocess
import sys

SCRIPT = """
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import clinical_topics as ct
from helpers.third_party_models import NMFTopics
from helpers.small_models import generate_topic_texts


@dataclass(eq=False, repr=False)
class KeywordClassifier(ct.Classifier):
    random_state: int = 0

    def get_model_tags(self):
        return replace(super().get_model_tags(), requires_texts=True)

    def _fit(self, training, validation):
        with Path("fits.log").open("a") as log:
            print(os.getpid(), self.random_state, file=log)
        return {}

    def _compute_logits(self, corpus):
        return corpus.texts.str.count_matches("heart|chest|pain").to_numpy()[:, None].astype(float)


class ScriptTopics(NMFTopics):
    pass


ct.register_model("keyword", KeywordClassifier)
ct.register_model("nmf", NMFTopics)
texts, topic_ids = generate_topic_texts(150)
frame = pl.DataFrame({"text": texts, "cardiac": topic_ids == 0})
models = {"keyword": "keyword", "nmf": "nmf", "grid": ScriptTopics([3, 4])}
for _ in range(2):
    report = ct.evaluate(frame, models, labels=["cardiac"], seeds=2, jobs=2, output_directory="study")
    assert report.auc["auc"].min() > 0.95
    assert set(report.topics["model"]) == {"nmf", "grid"}
    process_ids, seeds = np.loadtxt("fits.log", int).T
    assert sorted(seeds) == [0, 1], "The second call must reuse the results of the first."
assert os.getpid() not in process_ids or os.process_cpu_count() == 1
"""


def test_evaluate_with_models_defined_in_script_fits_in_workers_and_resumes(tmp_path, request):
    path_setup = f"import sys; sys.path.insert(0, {str(request.config.rootpath / 'tests')!r})"
    subprocess.run([sys.executable, "-c", path_setup + SCRIPT], cwd=tmp_path, check=True)
