import pytest

from helpers.small_models import TINY_ENCODER_PATH
from helpers.tiny_encoder import record_embedded_texts


@pytest.fixture(scope="session")
def encoder_path():
    return TINY_ENCODER_PATH


@pytest.fixture
def embedded_texts(monkeypatch):
    return record_embedded_texts(monkeypatch)
