from clinical_topics import HDDM, LDA
from clinical_topics.api.demo import CONFIG, run_demo
from clinical_topics.cohort import build_cohort
from clinical_topics.data import read_dataset
from clinical_topics.study import plan_study
from clinical_topics.synthetic import write_database
from clinical_topics.topics.measures import tree_quality


def test_demo_models_on_the_smaller_cohort_have_no_dead_topics(tmp_path):
    write_database(tmp_path / "mimic", run_demo.__kwdefaults__["patients"])
    build_cohort(tmp_path / "mimic", "los-48h", tmp_path / "cohort")
    study = plan_study(read_dataset(tmp_path / "cohort"), ["lda"], 1)
    corpus = study.corpus[study.splits[0].train]
    for model in (LDA(**CONFIG.models["lda"]), HDDM(**CONFIG.models["hddm"])):
        assert tree_quality(model.fit(corpus), corpus).dead == 0
