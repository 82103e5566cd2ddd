import numpy as np

from clinical_topics.model_selection.cross_fitting import select_training_masks


def test_select_training_masks_excludes_copies_but_not_blanks():
    masks = select_training_masks(np.array([0, 1, 1, 0, 1]), [np.array([7, 7, 8, 0, 0])])
    assert masks[0].tolist() == [False, False, True, False, True]
