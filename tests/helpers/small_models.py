"""Small settings for each registered model, and generated notes with three known topics."""

import numpy as np

from clinical_topics.estimators.registry import get_featurizer_class
from helpers.tiny_encoder import write_temporary_encoder

# The contract tests run an unlisted model with its defaults.
SMALL_MODEL_SETTINGS = {
    "hddm": {"topics": (2, 3), "steps": 60},
    "hddm-guided": {"topics": (2, 3), "steps": 60},
    "etm": {"topics": 3, "hidden": 8, "dimensions": 4, "steps": 40},
    "gsm": {"topics": 3, "hidden": 8, "steps": 40, "learning_rate": 0.03},
    "hlda": {"topics": 3, "sweeps": 12},
    "tsntm": {"topics": 3, "hidden": 8, "dimensions": 4, "steps": 40},
    "sawetm": {"topics": (2, 3), "hidden": 8, "dimensions": 4, "steps": 50},
    "hntm": {"topics": (2, 3), "hidden": 8, "dimensions": 4, "steps": 30},
    "whai": {"topics": (2, 3), "hidden": 8, "steps": 50},
    "lda": {"topics": 3, "sweeps": 60},
}

TOPIC_WORDS = [
    ["heart", "chest", "pain", "troponin", "angina", "stent", "artery", "infarct", "murmur", "aspirin"],
    ["lung", "cough", "sputum", "wheeze", "pneumonia", "oxygen", "airway", "bronchus", "pleura", "inhaler"],
    ["kidney", "urine", "creatinine", "dialysis", "bladder", "nephron", "ureter", "sodium", "renal", "urea"],
]

TINY_ENCODER_PATH = write_temporary_encoder([word for words in TOPIC_WORDS for word in words])
SMALL_MODEL_SETTINGS |= {
    "bertopic": {"topics": 3, "encoder": TINY_ENCODER_PATH, "temperature": 1.0},
    "bertopic-rnet": {
        "topics": 3,
        "encoder": TINY_ENCODER_PATH,
        "hidden": 32,
        "learning_rate": 0.01,
        "temperature": 1.0,
    },
    "lda-rnet": {"topics": 3, "sweeps": 60, "hidden": 16, "epochs": 2},
}


def make_small_model(name, **settings):
    return get_featurizer_class(name)(**SMALL_MODEL_SETTINGS.get(name, {}) | settings)


def generate_topic_texts(row_count=120, seed=0):
    """Return texts that each use one topic, and each text's topic index."""
    rng = np.random.default_rng(seed)
    topic_ids = np.arange(row_count) % len(TOPIC_WORDS)
    return [" ".join(rng.choice(TOPIC_WORDS[topic_id], 30)) + "." for topic_id in topic_ids], topic_ids


def to_dense(features):
    return features.toarray() if hasattr(features, "toarray") else np.asarray(features)
