"""A featurizer, a topic model and a classifier that use only the documented subclass hooks."""

from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import NMF
from sklearn.preprocessing import normalize

from clinical_topics.classifiers import Classifier
from clinical_topics.estimators.featurizer import Featurizer
from clinical_topics.topics import TopicModel


class KeywordCounts(Featurizer):
    def __init__(self, keywords=None):
        self.keywords = keywords

    def _fit(self, training, validation):
        return {"columns": np.array([self.vocabulary_[word] for word in self.keywords or self.words_])}

    def _transform(self, corpus):
        return self.count_words(corpus)[:, self.arrays_["columns"]].toarray()

    def get_feature_names_out(self, input_features=None):
        return np.array(self.words_, dtype=object)[self.arrays_["columns"]]


@dataclass(eq=False, repr=False)
class NMFTopics(TopicModel):
    topics: int = 3

    def _fit(self, training, validation):
        nmf = NMF(self.topics, random_state=self.random_state).fit(self.count_words(training.corpus))
        return {"components": normalize(nmf.components_, "l1"), "levels": np.zeros(self.topics, int)}

    def infer_proportions(self, counts):
        return normalize(counts @ self.components_.T + 1e-9, "l1")


class CentroidClassifier(Classifier):
    def _select_vocabulary(self, corpus):
        return KeywordCounts().fit(corpus).words_

    def _fit(self, training, validation):
        counts = self.count_words(training.corpus)
        return {"centroids": normalize(counts.T @ np.nan_to_num(training.labels), axis=0)}

    def _compute_logits(self, corpus):
        return normalize(self.count_words(corpus)) @ self.arrays_["centroids"]
