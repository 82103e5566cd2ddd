"""The RNets' LSTM, trained as a sequence autoencoder: every passage is reconstructed from the final state."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from clinical_topics.neural import Schedule, TrainableNetwork, train_network, use_torch_seed
from clinical_topics.text.embeddings import Passages
from clinical_topics.threads import limit_torch_threads

_BATCH_SIZE = 32  # As in the paper.
_MAX_INFERENCE_PASSAGES = 4096  # Per batch.


class SequenceEncoder(nn.Module):
    """The paper's two-layer LSTM, over standardised passage vectors."""

    mean: Tensor
    scale: Tensor

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_size, hidden_size, num_layers=2, batch_first=True, dropout=0.5)
        self.register_buffer("mean", torch.zeros(input_size))
        self.register_buffer("scale", torch.ones(1))

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "SequenceEncoder":
        """Load in float64, so that batch-dependent rounding does not affect the float32 features."""
        with torch.device("meta"):
            encoder = cls(len(arrays["mean"]), arrays["lstm.weight_hh_l0"].shape[1])
        state = {name: torch.tensor(arrays[name], dtype=torch.float64) for name in encoder.state_dict()}
        encoder.load_state_dict(state, assign=True)
        return encoder.eval()

    def pad_passages(self, passages: Passages) -> tuple[Tensor, Tensor]:
        """Return standardised vectors (documents x passages x dimensions) and each document's length."""
        lengths = passages.lengths
        padded = np.zeros((len(passages), lengths.max(), passages.vectors.shape[1]), np.float32)
        padded[np.arange(lengths.max()) < lengths[:, None]] = passages.vectors
        vectors = (torch.from_numpy(padded).to(self.mean) - self.mean) / self.scale
        return vectors, torch.tensor(lengths, device=self.mean.device)

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        return self.lstm(vectors)[0][torch.arange(len(lengths)), lengths - 1]

    @torch.inference_mode()
    def encode_documents(self, passages: Passages) -> Passages:
        """Replace each document's passages by one, the final state. An empty document stays empty."""
        lengths = passages.lengths
        states = np.zeros((len(passages), self.lstm.hidden_size), np.float32)
        with limit_torch_threads():
            for length in np.unique(lengths[lengths > 0]):
                rows = np.flatnonzero(lengths == length)
                batch_size = max(1, _MAX_INFERENCE_PASSAGES // length)
                for batch in np.split(rows, range(batch_size, len(rows), batch_size)):
                    states[batch] = self(*self.pad_passages(passages[batch])).numpy()
        offsets = np.cumsum([0, *(lengths > 0)])
        return replace(
            passages, vectors=states[lengths > 0], sizes=np.ones(offsets[-1], int), offsets=offsets
        )


class _SequenceAutoencoder(TrainableNetwork):
    def __init__(self, passages: Passages, hidden_size: int) -> None:
        super().__init__()
        vectors = passages.vectors
        self.passages = passages
        self.encoder = SequenceEncoder(vectors.shape[1], hidden_size)
        self.encoder.mean[:] = torch.from_numpy(vectors.mean(axis=0))
        self.encoder.scale[:] = float(np.sqrt(vectors.var(axis=0).mean())) or 1.0
        self.decoder = nn.LSTM(hidden_size, hidden_size, batch_first=True)
        self.output = nn.Linear(hidden_size, vectors.shape[1])

    def compute_loss(self, rows: NDArray) -> Tensor:
        """Compute the mean squared error of the passages, decoded from the encoder's final state alone."""
        vectors, lengths = self.encoder.pad_passages(self.passages[rows])
        states = self.encoder(vectors, lengths)
        decoded = self.output(self.decoder(states[:, None].expand(-1, vectors.shape[1], -1))[0])
        is_passage = torch.arange(vectors.shape[1], device=lengths.device) < lengths[:, None]
        return (decoded - vectors)[is_passage].square().mean()


def train_sequence_encoder(
    passages: Passages,
    *,
    hidden_size: int,
    epochs: int,
    learning_rate: float,
    device: torch.device,
    seed: int,
    label: str,
) -> dict[str, NDArray]:
    """Train a `SequenceEncoder` on `passages`, and return its arrays. `label` names the fit in errors."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(passages.lengths))
    rows = rows[np.argsort(passages.lengths[rows], kind="stable")]
    batches = np.split(rows, range(_BATCH_SIZE, len(rows), _BATCH_SIZE))
    with use_torch_seed(seed, device):
        network = _SequenceAutoencoder(passages, hidden_size).to(device)
        train_network(network, batches, [], Schedule(epochs * len(batches), learning_rate), label=label)
    return {name: value.cpu().numpy() for name, value in network.encoder.state_dict().items()}
