import numpy as np
import pytest

from clinical_topics.classifiers.explanations.contributions import compute_contributions


@pytest.mark.parametrize(
    ("masking_groups", "expected"), [({0, 1}, [3, 3, -0.5, 0]), ({0, 1, 2}, [2, 2, 1.5, 0])]
)
def test_compute_contributions_divides_joint_loss_among_masking_groups_only(masking_groups, expected):
    def compute_losses(sets):
        return np.array([[6 * (masking_groups <= set(groups)) - 0.5 * (2 in groups)] for groups in sets])

    assert compute_contributions(4, [[2, 0, 1], [3]], compute_losses)[:, 0] == pytest.approx(expected)
