import polars as pl
import pytest

from clinical_topics.privacy.rounding import RoundingPolicy


@pytest.mark.parametrize(("macro_labels", "expected"), [(("aki",), 0.9), (("aki", "sepsis"), 0.904)])
def test_single_seed_macro_has_two_decimals_only_if_it_equals_one_label(macro_labels, expected):
    labels = pl.DataFrame({"label": ["aki", "sepsis"], "rounded": True, "withheld": False})
    policy = RoundingPolicy.from_labels(labels, macro_labels).coarsen_for_single_seed()
    table = policy.round_table(pl.DataFrame({"label": ["aki", "macro"], "auc": 0.9038}))
    assert table["auc"].to_list() == [0.9, expected]
