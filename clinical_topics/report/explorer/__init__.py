"""The topic explorer: an offline page with a model's tree, words and label associations."""

from clinical_topics.report.explorer.write import MANIFEST_KIND, write_explorer
from clinical_topics.study.exploration.topic_summary import Exploration, explore

__all__ = ["MANIFEST_KIND", "Exploration", "explore", "write_explorer"]
