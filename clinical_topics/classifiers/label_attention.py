"""The network of `hbert` with `finetune`: a trainable transformer, and one attention per label.

As in PLM-ICD (Huang, Tsai and Chen, 2022), the transformer reads each passage separately, and each label
attends to all the tokens of the document. Unlike there, the input token embeddings are frozen: their
difference from the public checkpoint would list every token of the training notes, a patient's name included.
"""

from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from clinical_topics.classifiers.label_network import LabelNetwork
from clinical_topics.neural import CPU
from clinical_topics.neural.device import copy_to_device
from clinical_topics.neural.sequences import Sequences

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_MAX_STORED_TOKENS = 2**12  # A larger forward pass recomputes each layer's activations in the backward pass.


class LabelAttentionNetwork(LabelNetwork):
    """Reads the sequences of `PassageTokenizer`.

    The learning rate of `transformer` is `transformer_rate_factor` times that of the attention, whose hidden
    layer has `hidden_size` units. If `mixed_precision`, training on a GPU is in half precision.
    """

    initial_padded_items: ClassVar[dict[str, int]] = {"cpu": 2**11, "cuda": 2**15}

    def __init__(
        self,
        transformer: "PreTrainedModel",
        hidden_size: int,
        label_count: int,
        transformer_rate_factor: float,
        mixed_precision: bool,
    ) -> None:
        super().__init__()
        self.transformer = transformer
        self.transformer_rate_factor = transformer_rate_factor
        self.mixed_precision = mixed_precision
        transformer.get_input_embeddings().requires_grad_(False)
        if transformer.supports_gradient_checkpointing:
            # GPU hosts often have an older transformers, with only the second name.
            enable = getattr(transformer, "activation_checkpointing_enable", None)
            (enable or transformer.gradient_checkpointing_enable)({"use_reentrant": False})
            transformer.disable_input_require_grads()  # Only reentrant checkpointing needs this hook.
        self._checkpointed_modules = [
            module for module in transformer.modules() if getattr(module, "gradient_checkpointing", False)
        ]
        width = transformer.config.hidden_size
        self.attention = nn.Sequential(
            nn.Linear(width, hidden_size), nn.Tanh(), nn.Linear(hidden_size, label_count, bias=False)
        )
        self.output = nn.Linear(width, label_count)
        self.set_device(CPU)

    def select_training_dtype(self) -> torch.dtype:
        if self.device.type != "cuda" or not self.mixed_precision:
            return torch.float32
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16

    def get_parameter_groups(self) -> list[tuple[list[nn.Parameter], float]]:
        return [
            ([*self.attention.parameters(), *self.output.parameters()], 1.0),
            (list(self.transformer.parameters()), self.transformer_rate_factor),
        ]

    def forward(self, batch: Sequences) -> Tensor:
        """Return each label's attention-weighted mean of its logits for the document's tokens."""
        is_token = np.arange(batch.lengths.max()) < batch.lengths[:, None]
        rows, steps = np.nonzero(is_token)
        items = batch.items[batch.starts[rows] + steps]
        is_first = items < 0
        passages = is_first.cumsum() - 1
        positions = np.arange(len(items)) - np.flatnonzero(is_first)[passages]
        shape = passages[-1] + 1, positions.max() + 1
        token_ids = np.full(shape, getattr(self.transformer.config, "pad_token_id", None) or 0)
        token_ids[passages, positions] = np.where(is_first, ~items, items)
        attention_mask = np.arange(shape[1]) < np.bincount(passages)[:, None]
        state_indices = np.zeros(is_token.shape, np.int64)
        state_indices[rows, steps] = passages * shape[1] + positions

        for module in self._checkpointed_modules:
            module.gradient_checkpointing = token_ids.size > _MAX_STORED_TOKENS  # type: ignore[assignment]
        states = self.transformer(
            input_ids=copy_to_device(token_ids, self.device),
            attention_mask=copy_to_device(attention_mask.astype(np.int64), self.device),
        ).last_hidden_state.flatten(0, 1)
        states = layer_norm(states, states.shape[1:])  # Encoders' scales differ, and small ones learn slowly.
        indices = copy_to_device(state_indices.ravel(), self.device)
        scores, logits = (
            layer(states).float().index_select(0, indices).unflatten(0, is_token.shape)
            for layer in (self.attention, self.output)
        )
        is_padding = copy_to_device(~is_token[..., None], self.device)
        return (scores.masked_fill(is_padding, -torch.inf).softmax(dim=1) * logits).sum(dim=1)
