"""Plan and run fits of several models on the splits of one dataset, and compute their results."""

from clinical_topics.study.classification.design import Study
from clinical_topics.study.classification.directory import StudyDirectory, open_folder, run_study
from clinical_topics.study.classification.external_validation import validate_predictors
from clinical_topics.study.classification.factory import check_models, list_text_models
from clinical_topics.study.classification.plan import plan_study
from clinical_topics.study.classification.results import Results, collect_results
from clinical_topics.study.classification.tabular_features import read_features
from clinical_topics.study.dask_backend import connect_cluster
from clinical_topics.study.runner import Progress
from clinical_topics.study.split_file import read_split
from clinical_topics.study.topic_quality.comparison import Comparison, run_comparison
from clinical_topics.study.topic_quality.plan import plan_comparison

__all__ = [
    "Comparison",
    "Progress",
    "Results",
    "Study",
    "StudyDirectory",
    "check_models",
    "collect_results",
    "connect_cluster",
    "list_text_models",
    "open_folder",
    "plan_comparison",
    "plan_study",
    "read_features",
    "read_split",
    "run_comparison",
    "run_study",
    "validate_predictors",
]
