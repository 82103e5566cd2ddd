"""Rates in a population as large as MIMIC-III's, without notes."""

import numpy as np
import pytest

from clinical_topics.cohort import get_phenotype_codes
from clinical_topics.synthetic.population import sample_population
from clinical_topics.synthetic.templates import CONDITIONS

# The HDDM paper's Table VIII, whose rows are in alphabetical order, and its Table VII.
PREVALENCES = [
    *(0.214, 0.073, 0.104, 0.321, 0.134, 0.130, 0.208, 0.072, 0.268, 0.323, 0.095, 0.193, 0.290),
    *(0.419, 0.269, 0.073, 0.132, 0.089, 0.052, 0.041, 0.087, 0.139, 0.181, 0.143, 0.079),
]
STAY_RATIOS = [0.352, 0.189, 0.114, 0.070, 0.049, 0.035, 0.107, 0.083]


@pytest.fixture(scope="module")
def admissions():
    return sample_population(46_520, np.random.default_rng(0)).admissions


@pytest.fixture(scope="module")
def has_condition(admissions):
    return dict(zip(CONDITIONS, admissions.illness.is_present[~admissions.is_newborn].T, strict=True))


def test_prevalences_match_paper(has_condition):
    measured = {CONDITIONS[key].label: present.mean() for key, present in has_condition.items()}
    assert [measured[name] for name in sorted(get_phenotype_codes(), key=str.lower)] == pytest.approx(
        PREVALENCES, abs=0.01
    )


def test_length_of_stay_classes_match_paper(admissions):
    days = admissions.icu_days[~admissions.is_newborn]
    counts, _ = np.histogram(days, [2, 3, 4, 5, 6, 7, 8, 14, np.inf])
    assert counts / counts.sum() == pytest.approx(STAY_RATIOS, abs=0.01)


@pytest.mark.parametrize(
    ("first", "second"), [("sepsis", "shock"), ("cad", "lipids"), ("ckd", "hypertension_complicated")]
)
def test_related_conditions_co_occur(has_condition, first, second):
    assert (
        has_condition[second][has_condition[first]].mean()
        > 1.5 * has_condition[second][~has_condition[first]].mean()
    )


@pytest.mark.parametrize("condition", ["diabetes", "hypertension"])
def test_mild_and_severe_forms_are_mutually_exclusive(has_condition, condition):
    assert not (has_condition[condition] & has_condition[f"{condition}_complicated"]).any()


def test_admissions_do_not_overlap_or_follow_death(admissions):
    is_same_patient = np.diff(admissions.patient) == 0
    assert (admissions.admission_time[1:] > admissions.discharge_time[:-1])[is_same_patient].all()
    assert not admissions.died[:-1][is_same_patient].any()


def test_condition_codes_map_only_to_its_label():
    label_by_code = {code: label for label, codes in get_phenotype_codes().items() for code in codes}
    for key, condition in CONDITIONS.items():
        assert {label_by_code.get(code) for code in condition.codes} == {condition.label}, key
