import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from clinical_topics.optional import MissingPackageError

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # Tests share the cores: idle threads must not spin.
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": os.devnull}  # No test may need a real encoder.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    directory = Path(os.environ.get("CLINICAL_TOPICS_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip(f"no open data at {directory}: set CLINICAL_TOPICS_DATA")
    return directory


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Report a test as skipped if it failed because bertopic, which may need a compiler, is not installed."""
    error = call.excinfo and call.excinfo.value
    while error and not isinstance(error, MissingPackageError):
        error = error.__cause__ or error.__context__
    if error and not find_spec("bertopic"):
        call.excinfo = pytest.CallInfo.from_call(lambda: pytest.skip(str(error)), call.when).excinfo
    return (yield)
