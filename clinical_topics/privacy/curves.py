"""Bins and thresholds for curves, chosen so that no point of a curve describes a small cell."""

import numpy as np
from numpy.typing import NDArray

from clinical_topics.privacy.counts import MIN_PATIENTS, Mask, PatientCodes, has_small_class


def microaggregate_values(sorted_values: NDArray, groups: PatientCodes) -> tuple[NDArray, NDArray[np.intp]]:
    """Return the means and row counts of consecutive bins of 11 patients. The last bin may have more."""
    edges = [0]
    patients = set()
    for end, patient in enumerate(groups.tolist(), start=1):
        patients.add(patient)
        if len(patients) == MIN_PATIENTS:
            edges.append(end)
            patients.clear()
    starts = edges[:-1] or [0]
    row_counts = np.diff(starts, append=len(groups))
    return np.add.reduceat(sorted_values, starts) / row_counts, row_counts


def merge_small_bins(bins: NDArray[np.intp], y: NDArray, groups: PatientCodes) -> list[int]:
    """Merge consecutive `bins` until each has 11 patients in both classes of `y`. Return the start indices.

    The last merged bin includes the remainder. The result is empty if a class has under 11 patients in total.
    """
    is_member = np.zeros((bins.max() + 1, 2, groups.max() + 1), bool)
    is_member[bins, y.astype(int), groups] = True
    edges = [0]
    for end in range(1, len(is_member) + 1):
        if is_member[edges[-1] : end].any(axis=0).sum(axis=1).min() >= MIN_PATIENTS:
            edges.append(end)
    return edges[:-1]


def select_reached_thresholds(thresholds: NDArray, values: NDArray, groups: PatientCodes) -> Mask:
    """Select the positive `thresholds` that the `values` of at least 11 patients reach."""
    patient_maxima = np.zeros(groups.max() + MIN_PATIENTS)
    np.maximum.at(patient_maxima, groups, values)
    return thresholds <= np.sort(patient_maxima)[-MIN_PATIENTS]


def select_safe_thresholds(thresholds: NDArray, y: NDArray, values: NDArray, groups: PatientCodes) -> Mask:
    """Select among ascending `thresholds` on `values`, so that no band has a small class of `y`."""
    selected = np.zeros(len(thresholds), bool)
    previous = -np.inf
    for index, threshold in enumerate(thresholds):
        bands = ((values >= previous) & (values < threshold), values >= threshold)
        if not any(has_small_class(y[band, None], groups[band])[0] for band in bands):
            selected[index] = True
            previous = threshold
    return selected
