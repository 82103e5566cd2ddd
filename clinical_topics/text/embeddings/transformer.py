"""An encoder's transformer and tokenizer as named arrays, so that a model can train a copy and save it."""

import json
from dataclasses import asdict, dataclass, field
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from tokenizers import Tokenizer as SubwordTokenizer

from clinical_topics.errors import InputError
from clinical_topics.neural.sequences import Sequences
from clinical_topics.text.corpus import Corpus
from clinical_topics.text.embeddings.splitting import BLANKS_AND_DIVIDERS, split_texts
from clinical_topics.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    import polars as pl

    from clinical_topics.text.embeddings.embedder import PassageEmbedder

_CONFIG = "transformer_config"
_TOKENIZER = "transformer_tokenizer"
_WEIGHT_PREFIX = "transformer."
_TEXTS_PER_BLOCK = 256


@dataclass(frozen=True)
class PassageTokenizer:
    """Converts texts to passages of token ids. `definition` is the JSON of a `tokenizers.Tokenizer`.

    A passage has at most `max_text_tokens` of the text, and `max_tokens` with `prompt` and special tokens.
    """

    definition: str = field(repr=False)
    prompt: str
    max_text_tokens: int
    max_tokens: int

    @classmethod
    def from_embedder(cls, embedder: "PassageEmbedder", passage_tokens: int) -> "PassageTokenizer":
        max_text_tokens = embedder.count_text_tokens(passage_tokens)
        return cls(embedder.tokenizer.to_str(), embedder.prompt, max_text_tokens, embedder.max_tokens)

    @classmethod
    def from_arrays(cls, arrays: dict[str, NDArray]) -> "PassageTokenizer":
        return cls(**json.loads(arrays[_TOKENIZER].tobytes()))

    def tokenize_corpus(self, corpus: Corpus, tokenizer: Tokenizer) -> Sequences:
        """Return a cached view with each text's token ids. The id that starts a passage is stored as ~id."""
        return corpus.get_view(
            ("passage tokens", self, tokenizer),
            lambda texts: self._tokenize_texts(tokenizer.prepare_encoder_texts(texts)),
        )

    def _tokenize_texts(self, texts: "pl.Series") -> Sequences:
        tokenizer = SubwordTokenizer.from_str(self.definition)
        documents = []
        for block in batched(texts.str.replace_all(BLANKS_AND_DIVIDERS, " "), _TEXTS_PER_BLOCK):
            for passages in split_texts(tokenizer, list(block), self.max_text_tokens):
                items: list[int] = []
                for encoding in tokenizer.encode_batch_fast([self.prompt + text for text, _ in passages]):
                    if len(encoding) > self.max_tokens:
                        raise InputError(
                            f"A passage exceeds {self.max_tokens} tokens. Decrease passage_tokens."
                        )
                    items += [~token_id for token_id in encoding.ids[:1]] + encoding.ids[1:]
                documents.append(np.array(items, np.int32))
        offsets = np.cumsum([0, *map(len, documents)])
        return Sequences.from_offsets(np.concatenate([np.empty(0, np.int32), *documents]), offsets)


def export_transformer(embedder: "PassageEmbedder", passage_tokens: int) -> dict[str, NDArray]:
    """Copy the weights, configuration and tokenizer of `embedder`, which is left unchanged."""
    transformer = embedder.model.transformers_model
    if transformer is None:
        raise InputError("finetune=True needs a transformer, and encoder has only static token embeddings.")
    config = json.loads(transformer.config.to_json_string(use_diff=False))
    config |= {"_name_or_path": "", "architectures": [type(transformer).__name__], "use_cache": False}
    weights = {_WEIGHT_PREFIX + key: value.numpy().copy() for key, value in transformer.state_dict().items()}
    tokenizer = PassageTokenizer.from_embedder(embedder, passage_tokens)
    return weights | {_CONFIG: _encode_json(config), _TOKENIZER: _encode_json(asdict(tokenizer))}


def build_transformer(arrays: dict[str, NDArray]) -> transformers.PreTrainedModel:
    """Invert `export_transformer`. Only the transformers library's own classes are instantiated."""
    config = json.loads(arrays[_CONFIG].tobytes())
    class_name = config["architectures"][0]
    model_class = getattr(transformers, class_name, None)
    if not (isinstance(model_class, type) and issubclass(model_class, transformers.PreTrainedModel)):
        raise InputError(f"The installed transformers library has no model {class_name!r}. Upgrade it.")
    transformer = model_class(transformers.AutoConfig.for_model(**config))
    weights = {key: torch.tensor(arrays[_WEIGHT_PREFIX + key]) for key in transformer.state_dict()}
    transformer.load_state_dict(weights)
    return transformer


def _encode_json(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
