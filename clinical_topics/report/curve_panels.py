"""The content of one outcome's curve plot, which the figure files and the page's outcome views both draw."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from clinical_topics.metrics.statistics import Floats

_AXIS_LIMITS = (0.02, 0.04, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1)
_MIN_POINT_COUNT = 2


@dataclass(frozen=True)
class CurveTitles:
    plot: str
    x_axis: str
    y_axis: str
    reference_line: str


CURVE_TITLES = {
    "roc": CurveTitles("ROC curve", "1 \N{MINUS SIGN} specificity", "Sensitivity", "Chance"),
    "calibration": CurveTitles(
        "Calibration", "Predicted probability", "Observed proportion", "Perfect calibration"
    ),
    "decision": CurveTitles("Decision curve", "Threshold probability", "Net benefit", "Treat all"),
}


@dataclass(frozen=True)
class CurvePanel:
    """Each model's line and any 95% band (a polygon), as arrays of shape (points, 2), and the axis limits."""

    lines: dict[str, Floats]
    bands: dict[str, Floats]
    reference_line: Floats
    x_max: float
    y_min: float
    y_max: float


def build_panels(kind: str, points: pl.DataFrame) -> dict[str, CurvePanel]:
    """Return a panel for each label that has a curve in `points`, a table of `Results.curves`."""
    points = points.filter(pl.len().over("model", "label") >= _MIN_POINT_COUNT)
    return {table["label"][0]: _build_panel(kind, table) for table in points.partition_by("label")}


def _build_panel(kind: str, points: pl.DataFrame) -> CurvePanel:
    """The limits follow the data, because rare labels have low probabilities."""
    models = points["model"].to_numpy()
    values = points[:, 2:].to_numpy()
    curves = {model: values[models == model] for model in dict.fromkeys(models)}
    lines = {model: curve[:, :2] for model, curve in curves.items()}
    if kind == "decision":
        treat_all = values[np.unique(values[:, 0], return_index=True)[1]][:, [0, 2]]
        y_max = _round_up_limit(values[:, 1:].max())
        return CurvePanel(lines, {}, treat_all, _round_up_limit(values[:, 0].max()), -y_max / 8, y_max)
    bands = {model: np.vstack([curve[:, [0, 2]], curve[::-1, [0, 3]]]) for model, curve in curves.items()}
    limit = _round_up_limit(values.max())
    return CurvePanel(lines, bands, np.array([[0, 0], [limit, limit]]), limit, 0, limit)


def _round_up_limit(value: float) -> float:
    return next(limit for limit in _AXIS_LIMITS if value <= limit)
