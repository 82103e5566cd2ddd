"""Select the topics that explain a prediction, so that no branch of the topic tree counts twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit
from numpy.typing import NDArray

from clinical_topics.topics import TopicModel


@dataclass(frozen=True)
class TopicTree:
    """The topics of `model` that an explanation may list. If `is_flat`, `subtrees` ignores the parents."""

    model: TopicModel
    is_flat: bool = False

    @cached_property
    def is_listed(self) -> NDArray[np.bool_]:
        """Whether each topic was used in training and is not hidden."""
        return self.model.find_used_topics() & ~self.model.hidden_topics_

    @cached_property
    def subtrees(self) -> NDArray[np.bool_]:
        """Row t marks the listed topics that are t or below it."""
        subtrees = np.diag(self.is_listed)
        parents = self.model.parents_.tolist()
        for topic in np.argsort(-self.model.levels_).tolist():
            if parents[topic] >= 0 and not self.is_flat:
                subtrees[parents[topic]] |= subtrees[topic]
        return subtrees

    @cached_property
    def children(self) -> dict[int, list[int]]:
        """The nearest listed descendants of each topic. Those of -1 start the branches."""
        is_kept = self.is_listed.copy()
        if np.count_nonzero(self.model.levels_ == 0) == 1 < len(is_kept):  # A sole root has every topic.
            is_kept[self.model.levels_ == 0] = False
        parents = self.model.parents_.tolist()
        children: dict[int, list[int]] = {}
        for topic in np.flatnonzero(is_kept).tolist():
            parent = parents[topic]
            while parent >= 0 and not is_kept[parent]:
                parent = parents[parent]
            children.setdefault(parent, []).append(topic)
        return children

    def select_unrelated_topics(self, contributions: NDArray, count: int) -> NDArray[np.intp]:
        """Return each row's `count` topics of largest absolute contribution, none an ancestor of another.

        A topic is skipped if it would leave too few unrelated ones to fill the row. Rows are shorter than
        `count` only if the tree has fewer leaves.
        """
        leaf_count, subtree_leaf_counts = self._leaf_counts
        topics = np.empty((len(contributions), min(count, leaf_count)), np.intp)
        tree = self.is_listed, self.subtrees | self.subtrees.T, subtree_leaf_counts
        _select_unrelated_topics(contributions, *tree, leaf_count, topics)
        return topics

    @cached_property
    def _leaf_counts(self) -> tuple[int, NDArray[np.intp]]:
        """The number of listed leaves in the whole tree, and in each topic's subtree."""
        is_leaf = self.is_listed & (self.subtrees.sum(axis=1) == 1)
        return int(is_leaf.sum()), self.subtrees[:, is_leaf].sum(axis=1)

    def select_branches(self, contributions: NDArray, count: int) -> Iterator[list[tuple[list[int], float]]]:
        """For each row of `contributions`, yield the path and sum of the `count` largest branches."""
        for sums in (contributions @ self.subtrees.T.astype(contributions.dtype)).tolist():
            roots = sorted(self.children.get(-1, ()), key=lambda topic: -abs(sums[topic]))
            yield [(self._find_path(root, sums), sums[root]) for root in roots[:count]]

    def _find_path(self, root: int, sums: list[float]) -> list[int]:
        """Descend from `root` through each child whose subtree adds most in the direction of the branch."""
        path = [root]
        while children := [
            child for child in self.children.get(path[-1], ()) if sums[child] * sums[root] > 0
        ]:
            path.append(max(children, key=lambda topic: abs(sums[topic])))
        return path

    def compute_term_posteriors(self, proportions: NDArray, columns: NDArray) -> NDArray:
        """Return the probability that each topic, among those of its level, generates each term `columns`."""
        joint = proportions[:, None] * self.model.components_[:, columns]
        levels = self.model.levels_
        level_sums = np.stack([joint[levels == level].sum(axis=0) for level in range(levels.max() + 1)])
        return joint / np.maximum(level_sums, np.finfo(joint.dtype).tiny)[levels]


@njit(cache=True, nogil=True)
def _select_unrelated_topics(
    contributions: NDArray,
    is_listed: NDArray,
    is_related: NDArray,
    subtree_leaf_counts: NDArray,
    leaf_count: int,
    topics: NDArray,
) -> None:
    """Fill each row of `topics` greedily from that row of `contributions`."""
    for row in range(len(topics)):
        spare_leaf_count = leaf_count - topics.shape[1]
        for rank in range(topics.shape[1]):
            best_topic = 0
            best_magnitude = -1.0
            for topic in range(len(is_listed)):
                magnitude = abs(contributions[row, topic])
                if magnitude > best_magnitude:
                    is_eligible = is_listed[topic] and subtree_leaf_counts[topic] - 1 <= spare_leaf_count
                    for earlier_rank in range(rank):
                        is_eligible &= not is_related[topics[row, earlier_rank], topic]
                    if is_eligible:
                        best_topic = topic
                        best_magnitude = magnitude
            topics[row, rank] = best_topic
            spare_leaf_count -= subtree_leaf_counts[best_topic] - 1
