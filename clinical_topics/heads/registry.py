"""The heads by name. `fit` returns a head's arrays, and its constructor takes them, fitted or loaded."""

from typing import Any

from clinical_topics.errors import InputError
from clinical_topics.heads.boosting import LightGBMHead
from clinical_topics.heads.linear import LinearHead, UnscaledLinearHead

HEADS: dict[str, Any] = {
    "logistic": LinearHead,
    "logistic-unscaled": UnscaledLinearHead,
    "lightgbm": LightGBMHead,
}


def validate_head_name(name: str) -> None:
    if not isinstance(name, str) or name not in HEADS:
        raise InputError(f"There is no head '{name}'. The heads are {', '.join(HEADS)}.")
