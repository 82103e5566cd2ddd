"""Which scheduler addresses are accepted. The client is a mock, so nothing is resolved or connected to."""

from contextlib import nullcontext

import pytest

from clinical_topics import InputError
from clinical_topics.study import dask_backend

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")


@pytest.mark.parametrize(
    ("address", "settings", "is_accepted"),
    [
        ("tcp://scheduler.invalid:8786", {}, False),
        ("scheduler.invalid:8786", {}, False),
        ("tls://scheduler.invalid:8786", {}, True),
        ("tcp://127.0.0.1:8786", {}, True),
        ("localhost:8786", {}, True),
        ("scheduler.invalid:8786", {"distributed.comm.default-scheme": "tls"}, True),
        ("tcp://scheduler.invalid:8786", {"distributed.comm.require-encryption": False}, True),
    ],
)
def test_create_client_remote_host_requires_encryption(monkeypatch, address, settings, is_accepted):
    addresses = []
    monkeypatch.setattr(distributed, "Client", lambda address, **_: addresses.append(address))
    with (
        dask.config.set(settings),
        nullcontext() if is_accepted else pytest.raises(InputError, match="tls://"),
    ):
        dask_backend._create_client(address)
    assert addresses == ([address] if is_accepted else [])
