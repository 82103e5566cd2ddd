"""The base class of networks that map a sequence to a logit per label: loss, precision and memory use."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import log_expit
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from clinical_topics.errors import TrainingError
from clinical_topics.metrics.auc import compute_auc
from clinical_topics.neural import TrainableNetwork
from clinical_topics.neural.device import copy_to_device
from clinical_topics.neural.sequences import Sequences

_INITIAL_LOSS_SCALE = 2.0**14
_LOG_LOSS_WEIGHT = 1e-3  # In the validation loss, as a tie-breaker for 1 - AUC.


class LabelNetwork(TrainableNetwork):
    """A subclass's `forward` maps non-empty `Sequences` to logits, through the linear layer `output`."""

    initial_padded_items: ClassVar[dict[str, int]]  # Per forward pass, by device type.
    output: nn.Linear

    def select_training_dtype(self) -> torch.dtype:
        """Return the type that training autocasts to on `device`. float32 disables autocasting."""
        return torch.float16 if self.device.type == "cuda" else torch.float32

    def set_device(self, device: torch.device) -> Self:
        """Move to `device`, and select its precision and chunk size."""
        self.device = device
        self.max_padded_items = self.initial_padded_items[device.type]
        self.training_dtype = self.select_training_dtype()
        is_scaled = self.training_dtype == torch.float16
        self.scaler = torch.amp.GradScaler(device.type, _INITIAL_LOSS_SCALE, enabled=is_scaled)
        return self.to(device)

    def _autocast(self) -> torch.autocast:
        is_enabled = self.training_dtype != torch.float32
        return torch.autocast(self.device.type, self.training_dtype, enabled=is_enabled)

    def compute_loss(self, batch: Sequences) -> Tensor:
        """Return the summed log loss of the known labels."""
        with self._autocast():
            logits = self(batch)
        labels = copy_to_device(batch.labels, self.device)
        weights = labels.isfinite().float()
        return binary_cross_entropy_with_logits(logits.float(), labels.nan_to_num(), weights, reduction="sum")

    def backward(self, batch: Sequences) -> Tensor:
        """Set the clipped gradient of `batch` and return its loss, without waiting for the device."""

        def accumulate_gradients(chunks: list[NDArray]) -> Tensor:
            self.zero_grad()
            losses = []
            for rows in chunks:
                loss = self.compute_loss(batch[rows]) / batch.labels.size
                self.scaler.scale(loss).backward()
                losses.append(loss.detach())
            return torch.stack(losses).sum()

        loss = self._run_in_chunks(accumulate_gradients, batch)
        parameters = list(self.parameters())
        # GradScaler reads only `param_groups`, and the training loop has no torch optimizer object.
        optimizer: Any = SimpleNamespace(param_groups=[{"params": parameters}])
        self.scaler.unscale_(optimizer)
        self.scaler.update()
        norm = nn.utils.clip_grad_norm_(parameters, max_norm=1)
        self.has_overflow = (~norm.isfinite()).float() if self.scaler.is_enabled() else None
        return loss

    def compute_validation_loss(self, batches: Sequence[Sequences]) -> float:
        """Return 1 - macro AUC plus a small multiple of the log loss, which decides if no AUC is defined."""
        labels = np.concatenate([batch.labels for batch in batches])
        with self._autocast():
            logits = np.concatenate([self.compute_logits(batch) for batch in batches])
        aucs = compute_auc(labels, logits)
        errors = 1 - aucs[~np.isnan(aucs)]
        log_loss = -log_expit((2 * labels - 1) * logits)[~np.isnan(labels)].mean()
        return float(errors.sum() / max(1, len(errors)) + _LOG_LOSS_WEIGHT * log_loss)

    @torch.no_grad()
    def compute_logits(self, sequences: Sequences) -> NDArray[np.float32]:
        """Return a column per label, in float32 on every device. An empty row gets the output bias."""

        def score_chunks(chunks: list[NDArray]) -> NDArray[np.float32]:
            logits = np.tile(self.output.bias.detach().cpu().numpy(), (len(sequences), 1))
            for rows in chunks:
                logits[rows] = self(sequences[rows]).float().cpu().numpy()
            return logits

        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            return self._run_in_chunks(score_chunks, sequences)

    def _run_in_chunks[T](self, function: Callable[[list[NDArray]], T], sequences: Sequences) -> T:
        """Call `function` on chunks of rows, halving `max_padded_items` until they fit in device memory."""
        while True:
            chunks = sequences.split_rows(self.max_padded_items)
            try:
                return function(chunks)
            except torch.OutOfMemoryError:
                sizes = [len(rows) * int(sequences.lengths[rows[0]]) for rows in chunks if len(rows) > 1]
            if not sizes:
                raise TrainingError(
                    f"A single document does not fit in the memory of {self.device}. "
                    "Lower --jobs, because concurrent fits share the GPU, or use --device cpu."
                )
            self.max_padded_items = max(sizes) // 2
