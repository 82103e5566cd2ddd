"""Datasets, and their readers for cohort directories, files and DataFrames."""

from clinical_topics.data.dataset import Batch, Batches, Dataset, DataWarning, Labels, Source, TaskKind
from clinical_topics.data.options import TableInput
from clinical_topics.data.readers import read_batches, read_dataset
from clinical_topics.data.sources.auxiliary import AuxiliaryTable, read_auxiliary_table
from clinical_topics.data.sources.pubtator import read_pubtator

__all__ = [
    "AuxiliaryTable",
    "Batch",
    "Batches",
    "DataWarning",
    "Dataset",
    "Labels",
    "Source",
    "TableInput",
    "TaskKind",
    "read_auxiliary_table",
    "read_batches",
    "read_dataset",
    "read_pubtator",
]
