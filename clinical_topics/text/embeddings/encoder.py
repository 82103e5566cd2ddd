"""The `Encoder`, which computes passage vectors as a cached view of a corpus."""

import hashlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from clinical_topics.errors import InputError
from clinical_topics.text.corpus import Corpus
from clinical_topics.text.embeddings import model_lookup
from clinical_topics.text.embeddings.checkpoint import Checkpoint
from clinical_topics.text.embeddings.hub import HubModel
from clinical_topics.text.embeddings.passages import Passages
from clinical_topics.text.embeddings.prompts import read_default_prompt, read_document_prompt
from clinical_topics.text.embeddings.splitting import BLANKS_AND_DIVIDERS
from clinical_topics.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    import polars as pl
    import torch

    from clinical_topics.text.embeddings.embedder import PassageEmbedder

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Precision = Literal["auto", "float32"]

# Called with the number of characters embedded so far, and the total number that was not cached.
progress_callback: ContextVar[Callable[[int, int], None]] = ContextVar("progress", default=lambda *_: None)

# Increment this when a change to cleaning, splitting or pooling changes the vectors. Saved models keep their
# version. Version 1 keeps blanks and dividers, and applies only a model's default prompt.
_RECIPE_VERSION = 2
_CHARACTERS_PER_SAVE = {"cpu": 2**20, "cuda": 2**23}


@dataclass(frozen=True)
class Encoder:
    """Split texts into passages and embed them. A text's vectors do not depend on the other texts.

    Parameters
    ----------
    source : str, default="sentence-transformers/all-MiniLM-L6-v2"
        A Hugging Face `NAME` or `NAME@REVISION`, a model directory, or a .parquet file of vectors. The model
        is a sentence-transformers model, or a plain encoder whose tokens are averaged. One that needs
        `trust_remote_code` is refused.
    passage_tokens : int, default=256
        The maximum number of tokens in a passage. The model's own limit applies if it is lower.
    precision : {"auto", "float32"}, default="auto"
        "auto" selects float16 on a GPU, bfloat16 on a CPU that supports it natively, and else float32.
    device : str, default="auto"
        A torch device name. "auto" selects CUDA if it is available.
    ranges : bool, default=False
        Whether to append the maximum and the minimum of the passage's input token embeddings to each
        vector. The result is three times as long, and is stored as float16.
    prompt : str, optional
        The prefix of every passage, or "" for none. By default it is the model's default prompt, or else its
        document prompt, or "query: " for E5 models other than -instruct. Set it if a model describes its
        prefix only in its card.
    recipe_version, checkpoint
        Set by `match_saved_model`, to reproduce the vectors of a saved model.

    Notes
    -----
    Texts are read without de-identification marks and dividers, in passages of about equal length that end
    after a sentence or line where possible.

    A named model comes from Hugging Face, or the mirror in `HF_ENDPOINT`. Once all its files are on disk,
    including those that define its pooling, no request is made. `AutoModel.save_pretrained` drops the
    pooling, so such a directory is a plain encoder. A fitted model records the commit and the prompt as
    `encoder_revision` and `encoder_prompt` in `fitted_on_`, and a study records `encoder_commit_hash`.

    A file of vectors has the columns `text`, `vector` and `model`, which is one name for all rows. The
    optional `passage` numbers a text's several vectors, which count equally. Every text that is not blank
    needs a row, and extra rows are ignored. Vectors are used as given, without concept mapping.

    Examples
    --------
    >>> from clinical_topics.text.embeddings import Encoder
    >>> Encoder("intfloat/e5-small-v2", passage_tokens=128, precision="float32").passage_tokens
    128
    """

    source: str = DEFAULT_ENCODER
    passage_tokens: int = 256
    precision: Precision = "auto"
    device: str = "auto"
    ranges: bool = False
    prompt: str | None = None
    recipe_version: int = field(default=_RECIPE_VERSION, repr=False)
    checkpoint: Checkpoint | None = field(default=None, repr=False)

    def passages(self, corpus: Corpus, tokenizer: Tokenizer | None = None) -> Passages:
        """Return the passage vectors of `corpus`, computing only those that are not cached.

        Parameters
        ----------
        corpus : Corpus
            The texts. If it has a `cache` directory, vectors are stored there too.
        tokenizer : Tokenizer, optional
            If it has a terminology, each mention is replaced by its concept's preferred name.

        Returns
        -------
        Passages
            One document per text, in order.

        Examples
        --------
        >>> import polars as pl
        >>> from clinical_topics import Corpus
        >>> from clinical_topics.text.embeddings import Encoder
        >>> table = pl.DataFrame({"text": ["No cough."], "vector": [[0.0, 2.0]], "model": "my-model"})
        >>> table.write_parquet("example_vectors.parquet")
        >>> Encoder("example_vectors.parquet").passages(Corpus(["No cough."])).documents().tolist()
        [[0.0, 1.0]]
        """
        if self._is_precomputed:
            return corpus.get_view(("passages", self), self._read_precomputed)
        tokenizer = (tokenizer or Tokenizer()).with_plain_words()
        return corpus.get_tokenizer_view(
            ("passages", self, tokenizer),
            tokenizer,
            lambda texts: self._embed_texts(tokenizer.prepare_encoder_texts(texts), corpus.cache),
        )

    def compute_hash(self) -> str:
        """Hash the model's files or the file of vectors, downloading a named model if necessary."""
        if self._is_precomputed:
            return model_lookup.get_cached_file_hash(self._locate_vector_file())
        return self._locate_checkpoint().compute_hash()

    def get_commit(self) -> str | None:
        """Return the Hugging Face commit of the model, or None for a directory or a file of vectors."""
        if self._is_precomputed:
            return None
        hub_model = HubModel.from_snapshot(self._locate_checkpoint().directory)
        return hub_model.revision if hub_model else None

    def match_saved_model(self, fitted_on: dict[str, Any]) -> "Encoder":
        """Return an encoder that reproduces the vectors recorded in a saved model's `fitted_on`, if any can.

        Any copy on disk with the recorded identity is used. Otherwise the recorded revision is fetched.
        """
        if self._is_precomputed:
            return self
        directory = model_lookup.find_complete_copy(self.source)
        if directory and self._compute_identity(self._make_checkpoint(directory)) == fitted_on["encoder"]:
            return self  # An equal encoder reuses the corpus's cached views.
        prompt = fitted_on.get("encoder_prompt") if self.prompt is None else self.prompt
        encoder = replace(self, prompt=prompt, recipe_version=fitted_on.get("encoder_recipe_version", 1))
        for checkpoint in encoder._list_local_checkpoints():
            if encoder._compute_identity(checkpoint) == fitted_on["encoder"]:
                return replace(encoder, checkpoint=checkpoint)
        name, _, pinned_revision = self.source.partition("@")
        if fitted_on.get("encoder_name") in (name, f"sentence-transformers/{name}") and not pinned_revision:
            return replace(encoder, source=f"{name}@{fitted_on['encoder_revision']}")
        return encoder

    def load_on_cpu(self) -> tuple["PassageEmbedder", dict[str, Any]]:
        """Return the float32 model, which is shared and must not be changed, and its `fitted_on` entries."""
        from clinical_topics.neural import CPU
        from clinical_topics.text.embeddings.embedder import load_embedder

        checkpoint = self._locate_checkpoint()
        identity = self._compute_identity(checkpoint)
        embedder = load_embedder(checkpoint, identity, CPU, "float32")
        return embedder, {"encoder": identity, **self._describe_checkpoint(checkpoint)}

    def _describe_checkpoint(self, checkpoint: Checkpoint) -> dict[str, Any]:
        hub_model = HubModel.from_snapshot(checkpoint.directory)
        return {
            "encoder_name": hub_model and hub_model.name,
            "encoder_revision": hub_model and hub_model.revision,
            "encoder_prompt": checkpoint.prompt,
            "encoder_recipe_version": self.recipe_version,
        }

    def _locate_checkpoint(self) -> Checkpoint:
        return self.checkpoint or self._make_checkpoint(model_lookup.locate_model(self.source))

    def _make_checkpoint(self, directory: Path) -> Checkpoint:
        read_prompt = read_default_prompt if self.recipe_version == 1 else read_document_prompt
        return Checkpoint(directory, read_prompt(directory) if self.prompt is None else self.prompt)

    def _list_local_checkpoints(self) -> Iterator[Checkpoint]:
        for directory in model_lookup.list_local_copies(self.source):
            yield self._make_checkpoint(directory)
            if self.recipe_version == 1:
                yield Checkpoint(directory, self.prompt or "", transformer_only=True)

    def _compute_identity(self, checkpoint: Checkpoint) -> str:
        """Hash everything that determines the vectors, except the precision."""
        fields = [checkpoint.compute_hash(), str(self.passage_tokens), str(self.recipe_version)]
        if self.ranges:
            fields.append("ranges")
        if self.recipe_version > 1 or self.prompt is not None:
            fields.append(f"prompt={checkpoint.prompt}")
        return hashlib.sha256(" ".join(fields).encode()).hexdigest()

    @property
    def _is_precomputed(self) -> bool:
        return self.source.lower().endswith(".parquet")

    def _locate_vector_file(self) -> Path:
        if not (path := Path(self.source).expanduser()).is_file():
            raise InputError(f"There is no file {self.source}. Give the file of vectors as `encoder`.")
        return path

    def _read_precomputed(self, texts: "pl.Series") -> Passages:
        from clinical_topics.text.embeddings.precomputed import read_vectors

        return read_vectors(self._locate_vector_file(), self.compute_hash(), texts)

    def _embed_texts(self, texts: "pl.Series", cache_root: Path | None) -> Passages:
        from clinical_topics.neural import choose_device
        from clinical_topics.text.embeddings.cache import EmbeddingCache

        checkpoint = self._locate_checkpoint()
        device = choose_device(self.device)
        precision = _select_fastest_precision(device) if self.precision == "auto" else self.precision
        identity = self._compute_identity(checkpoint)
        if self.recipe_version > 1:
            texts = texts.str.replace_all(BLANKS_AND_DIVIDERS, " ")
        row_by_text: dict[str, int] = {}
        rows = np.array([row_by_text.setdefault(text, len(row_by_text)) for text in texts], np.intp)
        cache_directory = cache_root and cache_root / "embeddings" / f"{identity[:32]}-{precision}"
        cache = EmbeddingCache(list(row_by_text), cache_directory)
        with cache.lock_and_load():
            if missing_rows := cache.list_missing_rows():
                from clinical_topics.text.embeddings.embedder import load_embedder

                embedder = load_embedder(checkpoint, identity, device, precision)
                for chunk in _iter_chunks(cache.texts, missing_rows, device):
                    chunk_texts = [cache.texts[row] for row in chunk]
                    passages = embedder.embed_texts(chunk_texts, self.passage_tokens, self.ranges)
                    cache.add_passages(chunk, passages)
        provenance = self._describe_checkpoint(checkpoint)
        return replace(cache.get_passages()[rows], identity=identity, provenance=provenance)


def _iter_chunks(texts: list[str], rows: list[int], device: "torch.device") -> Iterator[list[int]]:
    """Yield `rows` in chunks of about `_CHARACTERS_PER_SAVE` of text, and report progress after each."""
    offsets = np.cumsum([0, *(len(texts[row]) for row in rows)])
    boundaries = np.flatnonzero(np.diff(offsets[:-1] // _CHARACTERS_PER_SAVE[device.type])) + 1
    report_progress = progress_callback.get()
    report_progress(0, int(offsets[-1]))
    for start, stop in pairwise([0, *boundaries, len(rows)]):
        yield rows[start:stop]
        report_progress(int(offsets[stop]), int(offsets[-1]))


def _select_fastest_precision(device: "torch.device") -> str:
    import torch

    if device.type == "cuda":
        return "float16"
    capabilities = torch.cpu.get_capabilities()
    has_native_bfloat16 = capabilities.get("avx512_bf16") or capabilities.get("amx_tile")
    return "bfloat16" if has_native_bfloat16 else "float32"  # Emulated bfloat16 is slower than float32.
