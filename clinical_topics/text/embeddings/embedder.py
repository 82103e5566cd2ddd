"""Embed passages with `SentenceTransformer.encode`, so that a vector does not depend on its batch."""

from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Pooling, StaticEmbedding, Transformer
from tokenizers import Tokenizer
from torch.nn.functional import embedding_bag
from transformers.utils import logging

from clinical_topics.errors import InputError
from clinical_topics.text.embeddings.checkpoint import Checkpoint
from clinical_topics.text.embeddings.passages import Passages
from clinical_topics.text.embeddings.splitting import split_texts
from clinical_topics.threads import limit_torch_threads

_PADDING_MULTIPLE = 16
_TOKENS_PER_BATCH = {"cpu": 768, "cuda": 16384}  # A small batch fits in the CPU cache.
_TOKEN_MARGIN = 8  # A passage can have a few more tokens on its own than within its text.
_MAX_STATIC_TOKENS = 512


class PassageEmbedder:
    """A loaded model. Its transformer runs in `precision`, and its pooling always in float32."""

    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: str) -> None:
        self.model = _load_model(checkpoint, device)
        self.prompt = checkpoint.prompt
        input_module = self.model[0]
        if isinstance(input_module, Transformer):
            input_module.to(getattr(torch, precision))
            input_module.register_forward_hook(_cast_outputs_to_float32)
            self.model.tokenizer.padding_side = "right"
            self.model.truncate_dim = None  # Saved models were fitted on full-length vectors.
            self.max_tokens = cast(int, self.model.max_seq_length)
            self.reserved_tokens = int(self._count_tokens(["a"])[0]) - 1
            tokenizer = self.model.tokenizer.backend_tokenizer
        elif isinstance(input_module, StaticEmbedding):
            self.max_tokens = _MAX_STATIC_TOKENS
            self.reserved_tokens = 0
            tokenizer = self.model.tokenizer
        else:
            raise InputError(
                f"{checkpoint.directory} starts with a {type(input_module).__name__} module, and only "
                "Transformer and StaticEmbedding are supported. Compute its vectors separately, and give "
                "their Parquet file as `encoder`."
            )
        self.tokenizer = Tokenizer.from_str(tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def split_texts(self, texts: list[str], passage_tokens: int) -> list[list[tuple[str, int]]]:
        """Return each text's (passage, token count) pairs."""
        return split_texts(self.tokenizer, texts, self.count_text_tokens(passage_tokens))

    def count_text_tokens(self, passage_tokens: int) -> int:
        """Return how many of a passage's tokens remain for text, after the prompt and special tokens."""
        max_tokens = min(passage_tokens, self.max_tokens - _TOKEN_MARGIN) - self.reserved_tokens
        if max_tokens < 1:
            raise InputError(
                f"The encoder's prompt takes {self.reserved_tokens} tokens, which leaves none of "
                f"passage_tokens={passage_tokens}. Increase passage_tokens."
            )
        return max_tokens

    @limit_torch_threads()
    def embed_texts(self, texts: list[str], passage_tokens: int, min_max_pooling: bool = False) -> Passages:
        """Split and embed `texts`. `min_max_pooling` is `Encoder.ranges`."""
        documents = self.split_texts(texts, passage_tokens)
        passages = [passage for document in documents for passage, _ in document]
        sizes = np.array([size for document in documents for _, size in document], np.int32)
        vectors = self.encode_passages(passages) if passages else self.encode_passages(["a"])[:0]
        if min_max_pooling:
            vectors = np.hstack([vectors, *self._pool_max_and_min(passages)], dtype=np.float16)
        if not np.isfinite(vectors).all():
            raise InputError('The encoder returned values that are not finite. Set precision = "float32".')
        return Passages(vectors, sizes, np.cumsum([0, *map(len, documents)]))

    def encode_passages(self, passages: list[str]) -> NDArray[np.float32]:
        """Return one vector per passage.

        Floating-point rounding depends on the shape of a batch. So passages are grouped by padded length,
        and each group is filled with repeats to a multiple of its batch size.
        """
        if self.model.transformers_model is None:
            return self.model.encode(passages, prompt=self.prompt, show_progress_bar=False)
        lengths = self._count_tokens(passages)
        if lengths.max() > self.max_tokens:
            raise InputError(f"A passage exceeds {self.max_tokens} tokens. Decrease passage_tokens.")
        padded_lengths = np.minimum(lengths + -lengths % _PADDING_MULTIPLE, self.max_tokens)
        groups = []
        for length in np.unique(padded_lengths).tolist():
            rows = np.flatnonzero(padded_lengths == length)
            batch_size = max(1, _TOKENS_PER_BATCH[self.model.device.type] // length)
            padding = {"padding": "max_length", "max_length": length, "truncation": False}
            vectors = self.model.encode(
                [passages[row] for row in np.resize(rows, len(rows) + -len(rows) % batch_size)],
                prompt=self.prompt,
                batch_size=batch_size,
                show_progress_bar=False,
                processing_kwargs={"text": padding},
            )
            groups.append(vectors[: len(rows)])
        return np.concatenate(groups)[np.argsort(np.argsort(padded_lengths, kind="stable"))]

    def _count_tokens(self, passages: list[str]) -> NDArray[np.int64]:
        """Count each passage's tokens, including the prompt and special tokens."""
        options = {"text": {"padding": True, "truncation": False}}
        inputs = self.model.preprocess(passages, prompt=self.prompt, processing_kwargs=options)
        return inputs["attention_mask"].sum(dim=1).numpy()

    @torch.inference_mode()
    def _pool_max_and_min(self, passages: list[str]) -> list[NDArray[np.float32]]:
        """Return the maximum and the minimum of each dimension over a passage's input token embeddings."""
        transformer = self.model.transformers_model
        input_layer = self.model[0] if transformer is None else transformer.get_input_embeddings()
        encodings = self.tokenizer.encode_batch_fast(passages, add_special_tokens=False)
        token_ids = torch.tensor(list(chain(*(encoding.ids for encoding in encodings))), dtype=torch.long)
        distinct_ids, indices = token_ids.unique(return_inverse=True)
        offsets = torch.tensor(np.cumsum([0, *map(len, encodings)])[:-1])
        vectors = next(input_layer.parameters())[distinct_ids].float().cpu()
        return [
            sign * embedding_bag(indices, sign * vectors, offsets, mode="max").numpy() for sign in (1, -1)
        ]


def load_embedder(
    checkpoint: Checkpoint, identity: str, device: torch.device, precision: str
) -> PassageEmbedder:
    """Load a model, or reuse the last one. `identity` invalidates it when the checkpoint's files change."""
    if device == torch.device("cuda"):  # A worker's current GPU changes with the slot that it holds.
        device = torch.device("cuda", torch.cuda.current_device())
    return _load_cached_embedder(identity, checkpoint, device, precision)


@lru_cache(maxsize=1)
def _load_cached_embedder(identity: str, *arguments: Any) -> PassageEmbedder:
    return PassageEmbedder(*arguments)


def _cast_outputs_to_float32(module: torch.nn.Module, inputs: Any, outputs: dict[str, Any]) -> None:
    for name, value in outputs.items():
        if isinstance(value, torch.Tensor) and value.is_floating_point():
            outputs[name] = value.float()


def _load_model(checkpoint: Checkpoint, device: torch.device) -> SentenceTransformer:
    had_progress_bar = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # Suppress the list of pretraining heads that an encoder does not use.
    logging.disable_progress_bar()
    try:
        if checkpoint.transformer_only:
            return _load_with_default_pooling(checkpoint.directory, device).float()
        # A config that selects flash attention would concatenate the passages of a batch, without padding.
        return SentenceTransformer(
            str(checkpoint.directory),
            device=str(device),
            local_files_only=True,
            model_kwargs={"attn_implementation": None},
        ).float()
    except (OSError, TypeError, ValueError, SafetensorError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"The model in {checkpoint.directory} cannot be loaded: {cause} Fetch or save it again."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bar:
            logging.enable_progress_bar()


def _load_with_default_pooling(directory: Path, device: torch.device) -> SentenceTransformer:
    """Build the modules that `SentenceTransformer` builds for a directory without modules.json."""
    transformer = Transformer(str(directory))
    architecture = (transformer.config.architectures or [""])[0]
    is_causal = architecture.endswith("ForCausalLM") and getattr(transformer.config, "is_causal", True)
    pooling = Pooling(transformer.get_embedding_dimension(), "lasttoken" if is_causal else "mean")
    return SentenceTransformer(modules=[transformer, pooling], device=str(device))
