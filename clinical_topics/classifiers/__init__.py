"""Classifiers from texts to calibrated probabilities. Import the others, which load slowly, by module."""

from clinical_topics.classifiers.base import Classifier
from clinical_topics.classifiers.grid_search import GridSearchClassifier
from clinical_topics.classifiers.text_classifier import TextClassifier

__all__ = ["Classifier", "GridSearchClassifier", "TextClassifier"]
