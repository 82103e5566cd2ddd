import errno
import os
import resource
import signal
from contextlib import contextmanager

import duckdb
import numpy as np
import polars as pl
import pytest
from joblib import Parallel, delayed
from safetensors.numpy import save_file

from clinical_topics.storage.disk_full import translate_disk_full_error

VALUES = np.random.default_rng(0).random(100_000)
WRITERS = {
    "python": lambda path: path.write_bytes(VALUES.tobytes()),
    "polars-csv": lambda path: pl.DataFrame(VALUES).write_csv(path),
    "polars-parquet": lambda path: pl.DataFrame(VALUES).write_parquet(path),
    "safetensors": lambda path: save_file({"values": VALUES}, path),
    "duckdb": lambda path: duckdb.sql("SELECT random() FROM range(100_000)").write_parquet(str(path)),
}


@contextmanager
def limit_file_size(max_bytes):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("library", WRITERS)
def test_translate_disk_full_error_recognizes_failed_write(tmp_path, library):
    with (
        pytest.raises(OSError, match=r"File too large, so .* is incomplete"),
        translate_disk_full_error(tmp_path),
        limit_file_size(10_000),
    ):
        WRITERS[library](tmp_path / "output")


def test_translate_disk_full_error_recognizes_wrapped_error_from_worker_process(tmp_path):
    def fail_in_worker():
        raise RuntimeError("the fit failed") from OSError(errno.ENOSPC, "disk full")

    with pytest.raises(OSError, match="No space left"), translate_disk_full_error(tmp_path):
        Parallel(2)([delayed(fail_in_worker)()])


@pytest.mark.parametrize(
    "error",
    [
        ValueError(f"label {os.strerror(errno.ENOSPC)} (os error {errno.ENOSPC})"),
        FileNotFoundError(errno.ENOENT, "No such file", os.strerror(errno.ENOSPC)),
        pl.exceptions.ComputeError(f"could not parse {os.strerror(errno.ENOSPC)!r} as an integer"),
    ],
)
def test_translate_disk_full_error_ignores_message_that_only_quotes_it(tmp_path, error):
    with pytest.raises(type(error)) as error_info, translate_disk_full_error(tmp_path):
        raise error
    assert error_info.value is error
