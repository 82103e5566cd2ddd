"""TSNTM's tree: stick breaking by a doubly recurrent network, and the rules that grow and prune the tree."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

LATENT_SIZE = 64  # Of z, and of a node's state.
_UNUSED = -2  # The parent of an empty slot. The root's parent is -1.
_PRUNE_RATIO = 0.2  # A branch is pruned if its token proportion is below this over the level's slot count.
_LEARNING_RATE_SCALE = 1 / 16  # For the recurrent weights, each of which affects every node.


class StickBreakingTree(nn.Module):
    """Level l has `sizes[l]` slots for nodes. A node keeps its slot, and its rank among its siblings."""

    level: Tensor
    parent: Tensor
    rank: Tensor

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.sizes = sizes
        self.register_buffer("level", torch.repeat_interleave(torch.tensor(sizes)))
        self.register_buffer("parent", torch.where(self.level == 0, -1, _UNUSED))
        self.register_buffer("rank", torch.zeros_like(self.level))
        # The initial states of the recurrences over ancestors, siblings and levels.
        self.starts = nn.Parameter(torch.randn(3, LATENT_SIZE) * torch.tensor([[0.1], [0.1], [0.7]]))
        self.from_parent = _make_recurrent_weights(gain=0.5)
        self.from_sibling = _make_recurrent_weights(gain=0.9)
        self.from_level = _make_recurrent_weights(gain=1.3)

    def find_nodes(self) -> list[Tensor]:
        """Find the occupied slots of each level."""
        is_used = self.parent != _UNUSED
        return [((self.level == level) & is_used).nonzero()[:, 0] for level in range(len(self.sizes))]

    def compute_path_probabilities(self, z: Tensor) -> list[Tensor]:
        """Compute, for each level, the probability that a word's path goes through each node (pi)."""
        states = self.starts[:1]
        paths = [z.new_ones(len(z), 1)]
        for parent_nodes, nodes in pairwise(self.find_nodes()):
            parent = torch.searchsorted(parent_nodes, self.parent[nodes])
            rank = self.rank[nodes]
            inherited = _LEARNING_RATE_SCALE * states @ self.from_parent
            states_by_rank = [self.starts[1:2]]
            for _ in range(int(rank.max()) + 1):
                sibling = states_by_rank[-1].expand_as(inherited)
                state = torch.addmm(inherited, sibling, self.from_sibling, alpha=_LEARNING_RATE_SCALE)
                states_by_rank.append(state.tanh())
            states = torch.stack(states_by_rank[1:])[rank, parent]
            precedes = (parent[:, None] == parent) & (rank[:, None] < rank)
            paths.append(paths[-1][:, parent] * _break_sticks(z @ states.T, precedes))
        return paths

    def compute_level_probabilities(self, z: Tensor, temperature: float) -> Tensor:
        """Compute the probability that a word is drawn at each level of its path."""
        states = [self.starts[2]]
        for _ in self.sizes:
            states.append((_LEARNING_RATE_SCALE * states[-1] @ self.from_level).tanh())
        levels = torch.arange(len(self.sizes), device=z.device)
        return _break_sticks(temperature * z @ torch.stack(states[1:]).T, levels[:, None] < levels)

    def attach_node(self, node: int, parent: int) -> None:
        used_ranks = self.rank[self.parent == parent].tolist()
        self.parent[node] = parent
        self.rank[node] = min(set(range(len(used_ranks) + 1)) - set(used_ranks))

    def add_branch(self, parent: int) -> list[int]:
        """Add a branch from `parent` down to a leaf, and return its nodes: none if a level is full."""
        levels = range(int(self.level[parent]) + 1, len(self.sizes))
        is_free = self.parent == _UNUSED
        free_slots = [((self.level == level) & is_free).nonzero()[:, 0].tolist() for level in levels]
        branch = [slots[0] for slots in free_slots] if all(free_slots) else []
        for ancestor, node in pairwise([parent, *branch]):
            self.attach_node(node, ancestor)
        return branch

    def prune_branches(self, usage: Tensor) -> None:
        """Remove the branches whose token proportion `usage` is too low, except a node's most used child."""
        for size, nodes in zip(self.sizes[1:], self.find_nodes()[1:], strict=True):
            for node in nodes.tolist():
                parent = self.parent[node]
                threshold = min(_PRUNE_RATIO / size, float(usage[self.parent == parent].max()))
                if usage[node] < threshold or self.parent[parent] == _UNUSED:
                    self.parent[node] = _UNUSED

    def find_nodes_to_expand(self, usage: Tensor) -> list[int]:
        """Find the nodes whose `usage` per child exceeds 1 / the child level's slot count, coarse first."""
        overloaded = []
        for size, (nodes, children) in zip(self.sizes[1:], pairwise(self.find_nodes()), strict=True):
            load = size * usage[nodes] / (self.parent[children] == nodes[:, None]).sum(dim=1)
            overloaded += nodes[load.argsort(descending=True, stable=True)[: int((load > 1).sum())]].tolist()
        return overloaded


def _make_recurrent_weights(gain: float) -> nn.Parameter:
    weights = torch.empty(LATENT_SIZE, LATENT_SIZE)
    return nn.Parameter(nn.init.orthogonal_(weights, gain / _LEARNING_RATE_SCALE))


def _break_sticks(logits: Tensor, precedes: Tensor) -> Tensor:
    """Give each item the fraction sigmoid(logit) of what its predecessors left, and the last item the rest.

    The logits are offset so that zeros give a uniform distribution. Otherwise item 16 would start at 2^-15.
    """
    successor_counts = precedes.sum(dim=1)
    logits = logits - successor_counts.clamp(min=1).log()
    return (logsigmoid(logits) * (successor_counts > 0) + logsigmoid(-logits) @ precedes.float()).exp()
