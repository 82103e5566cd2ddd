"""Throughput of `bilstm`, `hbert`, fine-tuning and encoding beside plain float32 loops. See gpu.py.

Inputs are random and bert-base is randomly initialised, so no data or weights are needed. The plain loops
take rows in input order: the LSTM is torch's bidirectional one on packed sequences, and BERT encodes batches
of 32 padded to their longest passage. Both fine-tuning loops take 8 notes per step.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from gpu_common import GPU, IS_DRY_RUN, print_measurements
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from transformers import AutoTokenizer, BertConfig, BertModel

from clinical_topics import HBERT, BiLSTM
from clinical_topics.classifiers.label_attention import LabelAttentionNetwork
from clinical_topics.classifiers.sequence_network import SequenceNetwork
from clinical_topics.neural import Schedule, TrainableNetwork, train_network, use_torch_seed
from clinical_topics.neural.sequences import Sequences

WORD_COUNT = 20_000
LABEL_COUNT = 25
BERT_DIMENSIONS = 768
NOTE_COUNT = 16 if IS_DRY_RUN else 1024
MEDIAN_NOTE_WORDS = 60 if IS_DRY_RUN else 1500
PASSAGE_COUNT = 16 if IS_DRY_RUN else 8192
FINETUNED_NOTE_COUNT = 16 if IS_DRY_RUN else 64
FINETUNING_BATCH_SIZE = 8
BERT_CONFIG = {"hidden_size": 12, "num_hidden_layers": 1} if IS_DRY_RUN else {}
REPEATS = 3
DEVICE = torch.device(GPU)

RNG = np.random.default_rng(0)
NOTE_WORDS = np.ceil(RNG.lognormal(np.log(MEDIAN_NOTE_WORDS), 0.6, NOTE_COUNT)).astype(int)
NOTE_PASSAGES = 1 + NOTE_WORDS * 3 // (2 * HBERT().passage_tokens)  # 1.5 tokens per word.
LABELS = RNG.integers(2, size=(NOTE_COUNT, LABEL_COUNT))

type Workload = Callable[[], object]


def build_epoch(network: TrainableNetwork, rows: Sequences, batch_size: int) -> Workload:
    batches = rows.make_batches(batch_size, np.random.default_rng(0))

    def run_epoch() -> None:
        with use_torch_seed(0, DEVICE):
            train_network(network, batches, [], Schedule(len(batches), 1e-3), label="benchmark")

    return run_epoch


def measure_lstm(model: BiLSTM | HBERT, rows: Sequences) -> list[str]:
    reads_words = rows.items.ndim == 1
    width = BiLSTM().dimensions if reads_words else BERT_DIMENSIONS
    embeddings = [nn.Embedding(WORD_COUNT, width) if reads_words else nn.Identity() for _ in range(2)]
    network = SequenceNetwork(embeddings[0], width, model.hidden, LABEL_COUNT, model.dropout)
    lstm = nn.LSTM(width, model.hidden, bidirectional=True)
    output = nn.Linear(2 * model.hidden, LABEL_COUNT)
    optimizer = torch.optim.AdamW(nn.ModuleList([embeddings[1], lstm, output]).to(DEVICE).parameters())

    def run_baseline() -> None:
        for start in range(0, len(rows), model.batch_size):
            batch = rows[start : start + model.batch_size]
            items, lengths = batch.pad_items(DEVICE)
            packed = pack_padded_sequence(embeddings[1](items), lengths.cpu(), enforce_sorted=False)
            logits = output(pad_packed_sequence(lstm(packed)[0], padding_value=-1)[0].max(dim=0).values)
            labels = torch.tensor(batch.labels, device=DEVICE)
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(logits, labels).backward()
            optimizer.step()

    run_epoch = build_epoch(network.set_device(DEVICE), rows, model.batch_size)
    return compare_workloads(len(rows), run_epoch, run_baseline)


def measure_bilstm() -> list[str]:
    offsets = np.cumsum([0, *NOTE_WORDS])
    words = RNG.integers(WORD_COUNT, size=offsets[-1])
    return measure_lstm(BiLSTM(), Sequences.from_offsets(words, offsets, LABELS))


def measure_hbert() -> list[str]:
    offsets = np.cumsum([0, *NOTE_PASSAGES])
    vectors = RNG.standard_normal((offsets[-1], BERT_DIMENSIONS), np.float32)
    return measure_lstm(HBERT(), Sequences.from_offsets(vectors, offsets, LABELS))


def measure_finetuning() -> list[str]:
    model = HBERT()
    passage_counts = NOTE_PASSAGES[:FINETUNED_NOTE_COUNT]
    offsets = np.cumsum([0, *passage_counts])
    token_ids = RNG.integers(1, WORD_COUNT, size=(offsets[-1], model.passage_tokens))
    items = np.hstack([~token_ids[:, :1], token_ids[:, 1:]]).ravel()
    rows = Sequences.from_offsets(items, offsets * model.passage_tokens, LABELS[:FINETUNED_NOTE_COUNT])
    bert = BertModel(BertConfig(**BERT_CONFIG))
    network = LabelAttentionNetwork(deepcopy(bert), model.hidden, LABEL_COUNT, 0.05, mixed_precision=True)
    attention = deepcopy(network.attention)
    output = deepcopy(network.output)
    optimizer = torch.optim.AdamW(nn.ModuleList([bert, attention, output]).to(DEVICE).parameters(), 5e-5)

    def run_baseline() -> None:
        for start in range(0, len(rows), FINETUNING_BATCH_SIZE):
            stop = start + FINETUNING_BATCH_SIZE
            states = bert(torch.tensor(token_ids[offsets[start] : offsets[stop]], device=DEVICE))[0]
            notes = (note.flatten(0, 1) for note in states.split(passage_counts[start:stop].tolist()))
            logits = [(attention(note).softmax(dim=0) * output(note)).sum(dim=0) for note in notes]
            labels = torch.tensor(rows.labels[start:stop], device=DEVICE)
            optimizer.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(torch.stack(logits), labels).backward()
            optimizer.step()

    run_epoch = build_epoch(network.set_device(DEVICE), rows, FINETUNING_BATCH_SIZE)
    return compare_workloads(len(rows), run_epoch, run_baseline)


def measure_encoding(model_directory: Path) -> list[str]:
    from clinical_topics.text.embeddings.checkpoint import Checkpoint
    from clinical_topics.text.embeddings.embedder import PassageEmbedder

    words = np.array([f"w{index}" for index in range(WORD_COUNT)])
    bert = BertModel(BertConfig(**BERT_CONFIG)).eval()
    bert.save_pretrained(model_directory)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    (model_directory / "vocab.txt").write_text("\n".join(vocabulary))
    tokenizer = AutoTokenizer.from_pretrained(model_directory)
    max_tokens = HBERT().passage_tokens
    lengths = RNG.integers(max_tokens // 2, max_tokens - 1, PASSAGE_COUNT)
    texts = [" ".join(RNG.choice(words, length)) for length in lengths]
    network = PassageEmbedder(Checkpoint(model_directory, prompt=""), DEVICE, "float16")
    bert.to(DEVICE)

    @torch.inference_mode()
    def run_baseline() -> None:
        for start in range(0, len(texts), 32):
            inputs = tokenizer(texts[start : start + 32], padding=True, return_tensors="pt").to(DEVICE)
            (bert(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1).cpu()

    return compare_workloads(len(texts), lambda: network.embed_texts(texts, max_tokens), run_baseline)


def measure_seconds(workload: Workload) -> float:
    """Return the median time of `REPEATS` runs, after one run that compiles kernels."""
    seconds = []
    for _ in range(1 + REPEATS):
        start_time = time.perf_counter()
        workload()
        torch.get_device_module(DEVICE).synchronize()
        seconds.append(time.perf_counter() - start_time)
    return statistics.median(seconds[1:])


def compare_workloads(item_count: int, ours: Workload, baseline: Workload) -> list[str]:
    our_rate, baseline_rate = (item_count / measure_seconds(workload) for workload in (ours, baseline))
    return [f"{our_rate:,.0f}", f"{baseline_rate:,.0f}", f"{our_rate / baseline_rate:.1f}"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        measurements = {
            "`bilstm`: notes trained on": measure_bilstm,
            "`hbert`: notes trained on": measure_hbert,
            "bert-base: notes fine-tuned on": measure_finetuning,
            "bert-base: passages encoded": lambda: measure_encoding(Path(directory)),
        }
        print_measurements(["Per second", "Ours", "Plain float32 loop", "Ratio"], measurements)
