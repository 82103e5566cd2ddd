"""The only hold-out code: training, validation and test sets, and cross-fitting folds."""

from clinical_topics.model_selection.group_sampler import GroupSampler
from clinical_topics.model_selection.predefined_split import PredefinedSplit
from clinical_topics.model_selection.repeated_group_split import RepeatedGroupSplit
from clinical_topics.model_selection.site_split import SiteSplit
from clinical_topics.model_selection.splitter import Split, SplitData, Splitter
from clinical_topics.model_selection.temporal_split import TemporalSplit

__all__ = [
    "GroupSampler",
    "PredefinedSplit",
    "RepeatedGroupSplit",
    "SiteSplit",
    "Split",
    "SplitData",
    "Splitter",
    "TemporalSplit",
]
