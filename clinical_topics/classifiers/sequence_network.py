"""The network of `bilstm` and `hbert`: a Bi-LSTM over words or passages, pooling, and a logit per label."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout

from clinical_topics.classifiers.label_network import LabelNetwork
from clinical_topics.neural import CPU
from clinical_topics.neural.sequences import Sequences


class SequenceNetwork(LabelNetwork):
    """`embed` maps items of shape (time, row) to vectors of shape (time, row, `input_size`).

    Each direction is a separate LSTM, and the second reads every row reversed within its length. Padding is
    then last for both and has no effect. Packed sequences would bypass oneDNN's fused kernel.
    """

    initial_padded_items: ClassVar[dict[str, int]] = {"cpu": 2**14, "cuda": 2**20}

    def __init__(
        self, embed: nn.Module, input_size: int, hidden_size: int, label_count: int, dropout_rate: float
    ) -> None:
        super().__init__()
        self.embed = embed
        self.dropout_rate = dropout_rate
        self.directions = nn.ModuleList(nn.LSTM(input_size, hidden_size) for _ in range(2))
        self.output = nn.Linear(4 * hidden_size, label_count)
        self.set_device(CPU)

    def forward(self, batch: Sequences) -> Tensor:
        """Return logits from mean and max pooling. The maximum detects one sentence in a long note."""
        items, lengths = batch.pad_items(self.device)
        vectors = self.embed(items)
        # One dropout mask per row, shared by all time steps.
        vectors = vectors * dropout(torch.ones_like(vectors[0]), self.dropout_rate, self.training)
        steps, rows = (torch.arange(size, device=self.device) for size in vectors.shape[:2])
        reversed_indices = (lengths - 1 - steps[:, None]).clamp(min=0) * len(rows) + rows
        reversed_vectors = vectors.flatten(0, 1).index_select(0, reversed_indices.flatten()).view_as(vectors)
        mask = (steps[:, None] < lengths)[..., None]
        pooled = []
        for lstm, inputs in zip(self.directions, (vectors, reversed_vectors), strict=True):
            states = lstm(inputs)[0]
            pooled.append(torch.where(mask, states, -1).max(dim=0).values)  # No state is below -1.
            pooled.append((states * mask).sum(dim=0, dtype=torch.float32) / lengths[:, None])
        return self.output(dropout(torch.cat(pooled, dim=1), self.dropout_rate, self.training))
