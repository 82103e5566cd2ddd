"""Select the rates to suppress. A rate and the size of its class give the counts of a confusion matrix."""

import numpy as np
from numpy.typing import NDArray

from clinical_topics.privacy.counts import (
    Mask,
    PatientCodes,
    compute_max_small_row_count,
    count_patients,
    is_small,
)


def select_suppressed_rates(cells: NDArray[np.int8], groups: PatientCodes) -> Mask:
    """Select the rates that would reveal a small cell, with shape (thresholds, 2 classes, labels).

    `cells` (thresholds, rows, labels) has 2 x outcome + prediction, or -1 for a row that is not counted. A
    class's rate is suppressed if few of its patients are on one side of the threshold, or between it and an
    earlier threshold whose rate is shown.
    """
    max_small_row_count = compute_max_small_row_count(groups)

    def is_small_cell(mask: Mask) -> bool:
        return int(np.count_nonzero(mask)) <= max_small_row_count and is_small(count_patients(groups[mask]))

    suppressed = np.zeros((len(cells), 2, cells.shape[2]), bool)
    for label, label_cells in enumerate(np.ascontiguousarray(cells.transpose(2, 0, 1))):
        for outcome in (0, 1):
            shown_cells: list[NDArray[np.int8]] = []
            for index, codes in enumerate(label_cells):
                below = codes == 2 * outcome
                above = codes == 2 * outcome + 1
                between = [(below | above) & (other >= 0) & (other != codes) for other in shown_cells]
                suppressed[index, outcome, label] = any(map(is_small_cell, [below, above, *between]))
                if not suppressed[index, outcome, label]:
                    shown_cells.append(codes)
    return suppressed
