"""A one-layer BERT with random weights, written without importing torch."""

import json
from pathlib import Path
from string import ascii_lowercase, digits
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from safetensors.numpy import save_file

HIDDEN_SIZE = 32
MAX_POSITIONS = 64
_TEMPORARY_DIRECTORY = TemporaryDirectory()


def write_encoder(directory, words=(), seed=0):
    """Write the model, and return its path. Each of `words` is one token, and others split into letters."""
    characters = ascii_lowercase + digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *".,", *characters, *words]
    tokens += [f"##{character}" for character in characters]
    rng = np.random.default_rng(seed)
    weights = {
        "embeddings.word_embeddings.weight": rng.normal(size=(len(tokens), HIDDEN_SIZE)),
        "embeddings.position_embeddings.weight": rng.normal(0, 0.1, (MAX_POSITIONS, HIDDEN_SIZE)),
        "embeddings.token_type_embeddings.weight": np.zeros((2, HIDDEN_SIZE)),
    }
    dense = ["attention.output.dense", "intermediate.dense", "output.dense"]
    dense += [f"attention.self.{projection}" for projection in ("query", "key", "value")]
    norms = ["encoder.layer.0.attention.output", "encoder.layer.0.output", "embeddings"]
    layers = {f"encoder.layer.0.{name}": rng.normal(0, 0.1, (HIDDEN_SIZE, HIDDEN_SIZE)) for name in dense}
    layers |= {f"{name}.LayerNorm": np.ones(HIDDEN_SIZE) for name in norms} | {
        "pooler.dense": np.eye(HIDDEN_SIZE)
    }
    for name, weight in layers.items():
        weights |= {f"{name}.weight": weight, f"{name}.bias": np.zeros(HIDDEN_SIZE)}
    config = {
        "model_type": "bert",
        "vocab_size": len(tokens),
        "hidden_size": HIDDEN_SIZE,
        "intermediate_size": HIDDEN_SIZE,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "max_position_embeddings": MAX_POSITIONS,
    }
    directory.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: array.astype(np.float32) for name, array in weights.items()}, directory / "model.safetensors"
    )
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "vocab.txt").write_text("\n".join(tokens))
    return str(directory)


def write_temporary_encoder(words):
    """Write an encoder into a directory that is deleted when the process exits, and return its path."""
    return write_encoder(Path(mkdtemp(dir=_TEMPORARY_DIRECTORY.name)), words)


def record_embedded_texts(monkeypatch):
    """Return a list that receives every text that is passed to an encoder model."""
    from clinical_topics.text.embeddings.embedder import PassageEmbedder

    embedded_texts = []
    embed_texts = PassageEmbedder.embed_texts

    def record_and_embed(self, texts, *arguments):
        embedded_texts.extend(texts)
        return embed_texts(self, texts, *arguments)

    monkeypatch.setattr(PassageEmbedder, "embed_texts", record_and_embed)
    return embedded_texts
