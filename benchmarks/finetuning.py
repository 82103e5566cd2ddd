"""Compare `hbert` with and without fine-tuning on one split of openi, with a small encoder.

python benchmarks/finetuning.py STUDY
"""

import sys

from auc_table import print_corpus_table
from common import DATA_DIRECTORY

import clinical_topics as ct

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ONE_EPOCH = {"epochs": 1, "batch_size": 8, "learning_rate": 0.005, "encoder_learning_rate": 1e-4}

if __name__ == "__main__":
    dataset = ct.read_dataset(DATA_DIRECTORY / "openi" / "openi.parquet", labels=["labels"], group="none")
    models = {
        "tfidf": "tfidf",
        "nblr": "nblr",
        "frozen": ct.HBERT(encoder=ENCODER),
        "finetuned": ct.HBERT(encoder=ENCODER, finetune=True, **ONE_EPOCH),
    }
    ct.evaluate(dataset, models, seeds=1, jobs=1, output_directory=sys.argv[1])
    print_corpus_table(sys.argv[1])
