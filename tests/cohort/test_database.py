"""The temporary DuckDB database."""

import subprocess
import sys

from clinical_topics.cohort import database

INTERRUPTED_QUERY = """
import signal, sys
from clinical_topics.cohort.database import open_temporary_database

signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    with open_temporary_database(sys.argv[1]) as database:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        database.execute("CREATE TABLE slow AS SELECT max(hash(range)) FROM range(300_000_000)")
except KeyboardInterrupt:
    print("interrupted")
"""
JUPYTER_QUERY = """
import sys
from types import SimpleNamespace

shell = SimpleNamespace(config={"IPKernelApp": {}})
sys.modules |= {"IPython": SimpleNamespace(get_ipython=lambda: shell), "ipywidgets": None}
from clinical_topics.cohort.database import fetch_column, open_temporary_database

with open_temporary_database(sys.argv[1]) as database:
    print(fetch_column(database, "SELECT current_setting('enable_progress_bar')"))
"""


def test_open_temporary_database_sigint_during_query_raises_keyboard_interrupt(tmp_path):
    process = subprocess.run(
        [sys.executable, "-c", INTERRUPTED_QUERY, tmp_path], capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("interrupted\n", "")
    assert not any(tmp_path.iterdir())


def test_open_temporary_database_with_many_cores_caps_threads(tmp_path, monkeypatch):
    monkeypatch.setitem(database._DUCKDB_CONFIG, "threads", 64)
    with database.open_temporary_database(tmp_path) as connection:
        assert database.fetch_column(connection, "SELECT current_setting('threads')") == [4]


def test_open_temporary_database_in_jupyter_without_ipywidgets_succeeds(tmp_path):
    process = subprocess.run([sys.executable, "-c", JUPYTER_QUERY, tmp_path], capture_output=True, text=True)
    assert process.stdout == "[False]\n", process.stderr
