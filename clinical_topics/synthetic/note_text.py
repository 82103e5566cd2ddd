"""Choose the topics of each note, and generate its text with the grammar."""

import numpy as np
import pyarrow as pa
from numpy.random import Generator

from clinical_topics.synthetic import templates
from clinical_topics.synthetic.illness import IS_CHRONIC, SYSTEM_MEMBERSHIP
from clinical_topics.synthetic.population import YEAR, Admissions, Population

_POOL_SIZE = 48
_SYSTEM_WEIGHT = 0.45  # An organ system's weight, relative to the sum of its conditions' weights.
_COURSE_WEIGHT = 0.8
_COURSE_LOG_STD = 0.5  # Standard deviation of log(apparent length of stay / true length of stay).


def _sample_systematically(weights: np.ndarray, rng: Generator) -> np.ndarray:
    """Sample `_POOL_SIZE` columns per row in proportion to `weights`. An all-zero row gives only -1."""
    edges = weights.cumsum(axis=1)
    points = (np.arange(_POOL_SIZE) + rng.random((len(weights), 1))) / _POOL_SIZE * edges[:, -1:]
    return np.where(edges[:, -1:] > 0, (points[:, :, None] >= edges[:, None, :]).sum(axis=2), -1)


def _sample_topic_pools(admissions: Admissions, rng: Generator) -> dict[str, np.ndarray]:
    """Sample each pool's indices of `TOPICS`: one row per admission for early notes, then for late notes."""
    illness = admissions.illness
    is_documented = np.vstack([illness.is_suspected, illness.is_present])
    suspicion = np.tile(illness.suspicion, (2, 1))
    condition_weights = is_documented * (0.3 + suspicion) * np.where(IS_CHRONIC, 0.7, 1.2)
    system_weights = _SYSTEM_WEIGHT * condition_weights @ SYSTEM_MEMBERSHIP
    apparent_days = admissions.icu_days * rng.lognormal(0, _COURSE_LOG_STD, len(admissions.patient))
    course_edges = [course.from_days for course in templates.COURSES.values()]
    courses = np.digitize(np.tile(apparent_days, 2), course_edges) - 1
    course_weights = np.eye(len(course_edges))[courses] * _COURSE_WEIGHT
    pool_weights = {
        "problem": np.hstack([condition_weights, system_weights, course_weights]),
        "history": is_documented & IS_CHRONIC,
        "absent": ~is_documented,
        "possible": suspicion,
        "family": np.broadcast_to(IS_CHRONIC, is_documented.shape),
    }
    return {pool: _sample_systematically(weights, rng) for pool, weights in pool_weights.items()}


def _build_variables(population: Population, admission: np.ndarray, time: np.ndarray) -> dict[str, pa.Array]:
    """Return the value of each template variable for each note."""
    admissions = population.admissions
    names = np.array(templates.CONDITION_NAMES)
    is_female = population.patients.is_female[admissions.patient]
    age = (population.compute_age_days() / YEAR).astype(int)
    values_by_admission = {
        "age": np.where(age > 89, "[**Age over 90 **]", age.astype(str)),
        "sex": np.where(is_female, "woman", "man"),
        "his": np.where(is_female, "her", "his"),
        "His": np.where(is_female, "Her", "His"),
        "complaint": names[admissions.complaint],
        "diagnoses": ["\n".join(names[mask]) or "observation only" for mask in admissions.illness.is_present],
    }
    variables = {name: pa.array(values).take(admission) for name, values in values_by_admission.items()}
    return variables | {"date": pa.array(time.astype(np.int32), pa.date32()).cast(pa.string())}


def generate_texts(
    population: Population,
    admission: np.ndarray,
    kind: np.ndarray,
    time: np.ndarray,
    is_late: np.ndarray,
    rng: Generator,
) -> pa.Array:
    """Generate one text per note. `kind` indexes `NOTE_KINDS`, and a late note states the true conditions."""
    grammar = templates.build_grammar()
    indices = grammar.rule_indices
    pool_rows = admission + is_late * len(population.admissions.patient)
    dynamic_rules = {}
    for pool, topics in _sample_topic_pools(population.admissions, rng).items():
        for style in templates.POOL_STYLES[pool]:
            rules = [indices.get(f"{topic}.{style}", indices["empty"]) for topic in templates.TOPICS]
            rules.append(indices["empty"])  # For the topic index -1.
            dynamic_rules[f"{pool}.{style}"] = np.array(rules, np.int16)[topics][pool_rows]
    layouts = np.array([indices[f"layout.{index}"] for index in range(len(templates.NOTE_KINDS))])
    variables = _build_variables(population, admission, time)
    return grammar.expand_rules(layouts[kind], variables, dynamic_rules, rng)
