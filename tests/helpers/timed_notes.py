"""A table of timed notes for 40 encounters of 20 patients."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

from helpers.small_models import TOPIC_WORDS

TIME_OPTIONS = {"unit": "visit", "time": "signed", "cutoff": "admitted"}
TEMPLATE_SENTENCE = "Plan reviewed with the attending team."


def generate_timed_notes(seed=0):
    """Return notes from 3 hours before to 30 hours after admission, with copied and template sentences."""
    rng = np.random.default_rng(seed)
    rows = []
    for visit in range(40):
        admitted = datetime(2024, 3, 1, 8, 30) + timedelta(days=int(rng.integers(200)))
        words = TOPIC_WORDS[visit % 3] + TOPIC_WORDS[int(rng.integers(3))]
        sentences = [f"{' '.join(rng.choice(words, 4)).capitalize()}." for _ in range(8)]
        for hour in rng.choice(np.arange(-3, 31), 5, replace=False).tolist():
            rows.append(
                {
                    "visit": visit,
                    "patient_id": 100 - visit % 20,
                    "admitted": admitted,
                    "signed": admitted + timedelta(hours=hour),
                    "text": " ".join([*rng.choice(sentences, 2), TEMPLATE_SENTENCE]),
                    "angina": visit % 3 == 0 or visit % 7 == 0,
                }
            )
    return pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=seed)
