import numpy as np
import pytest
import torch

from clinical_topics import HDDM, load
from clinical_topics.topics.hddm.network import _merge_gaussians
from clinical_topics.topics.measures import completion_perplexity, tree_quality
from helpers.small_models import generate_topic_texts, make_small_model
from helpers.toy_topics import generate_tree_corpus

LEVELS = [("root", 3), ("branch", 6), ("leaf", 12)]


@pytest.fixture(scope="module", params=range(3))
def model(request):
    return HDDM((3, 6, 12), steps=120, random_state=request.param).fit(generate_tree_corpus())


def find_dominant_node(model, topic):
    """Find the generating node, at the level of `topic`, whose words have the most probability in it."""
    prefix, node_count = LEVELS[model.levels_[topic]]
    columns = [
        [model.vocabulary_[f"{prefix}{node}w{word}"] for word in range(10)] for node in range(node_count)
    ]
    return model.components_[topic][columns].sum(axis=1).argmax()


def test_fit_recovers_three_level_hierarchy(model):
    nodes = np.array([find_dominant_node(model, topic) for topic in range(len(model.levels_))])
    for level, (_, node_count) in enumerate(LEVELS):
        assert sorted(nodes[model.levels_ == level]) == list(range(node_count))
    assert nodes[model.parents_[3:]].tolist() == (nodes[3:] // 2).tolist()
    quality = tree_quality(model, generate_tree_corpus(seed=1))
    assert (quality.closer_to_parent, quality.childless, quality.dead, quality.duplicates) == (1, 0, 0, 0)


def test_completion_perplexity_is_near_that_of_generating_model(model):
    expected = 10 * np.exp(-sum(p * np.log(p) for p in (0.2, 0.25, 0.5, 0.05)))
    assert expected * 0.98 < completion_perplexity(model, generate_tree_corpus(300, seed=1)) < expected * 1.04


@pytest.mark.parametrize(
    "parameters",
    [
        {"refinements": 0, "warm_start": False, "completion": False, "projection": False},
        {"anchors": False},
        {"ladder": False},
        {"topics": 3},
    ],
    ids=["paper", "no anchors", "no ladder", "one level"],
)
def test_ablated_model_fits_saves_and_loads(parameters, tmp_path):
    model = make_small_model("hddm", **{"topics": (2, 6), "steps": 150} | parameters)
    model.fit(generate_topic_texts()[0]).save(tmp_path / "model")
    test_texts = generate_topic_texts(seed=1)[0]
    assert completion_perplexity(load(tmp_path / "model"), test_texts) < 11  # A true topic has 10 words.


def test_merge_gaussians_weights_by_precision():
    mean, log_variance = _merge_gaussians(*torch.tensor([0.0, np.log(1), 4.0, np.log(3)]))
    assert (mean.item(), log_variance.exp().item()) == pytest.approx((1.0, 0.75))
