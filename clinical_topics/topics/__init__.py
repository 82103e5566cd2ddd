"""Topic models, in one subpackage per family: gibbs, hddm, variational and clustering."""

from clinical_topics.topics.base import TopicModel

__all__ = ["TopicModel"]
