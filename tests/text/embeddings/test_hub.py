"""Encoders given by name, against a mock hub cache and a mock mirror of the hub on loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import numpy as np
import polars as pl
import pytest
from huggingface_hub import constants, hf_api
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from clinical_topics import Corpus, InputError, load
from clinical_topics.text.embeddings import Encoder
from helpers.small_models import TOPIC_WORDS, generate_topic_texts, make_small_model
from helpers.tiny_encoder import HIDDEN_SIZE, write_encoder

NAME = "clinic/tiny"
OLD_COMMIT = "a" * 40
NEW_COMMIT = "b" * 40
FORMAT_1 = Path(__file__).parents[2] / "formats/1"
TEXTS = ["cough and wheeze"]


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "hub"))
    return tmp_path / "hub"


def add_snapshot(hub_cache, source, name=NAME, commit=OLD_COMMIT):
    repository = hub_cache / f"models--{name.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    (repository / "refs/main").write_text(commit)
    return shutil.copytree(source, repository / "snapshots" / commit)


def add_cls_pooling(source, directory):
    """Copy a plain encoder, and add the files that define CLS pooling and normalisation."""
    saved = directory.with_name("saved")
    layers = [modules.Transformer(str(source)), modules.Pooling(HIDDEN_SIZE, "cls"), modules.Normalize()]
    SentenceTransformer(modules=layers).save(str(saved), create_model_card=False)
    shutil.copytree(source, directory)
    shutil.copytree(saved / "1_Pooling", directory / "1_Pooling")
    shutil.copy(saved / "modules.json", directory)
    return directory


@pytest.fixture
def cls_model(encoder_path, tmp_path):
    return add_cls_pooling(encoder_path, tmp_path / "cls")


@pytest.fixture
def mirror(encoder_path, hub_cache, monkeypatch):
    """Serve the directories in `commits`, the last as main. Unlike the hub's, a 404 gives no reason."""
    state = SimpleNamespace(commits={OLD_COMMIT: encoder_path}, request_count=0, error_status=None)

    def get_response(url):
        """Return the commit and the body, which is None for an unknown path."""
        _, _, route = unquote(urlsplit(url).path).partition(f"/{NAME}/")
        action, revision, filename = [*route.split("/", 2), "", ""][:3]
        commit = list(state.commits)[-1] if revision == "main" else revision
        if commit not in state.commits:
            return commit, None
        root = Path(state.commits[commit])
        files = {path.relative_to(root).as_posix(): path for path in root.rglob("*") if path.is_file()}
        if action == "revision":
            siblings = [{"rfilename": name} for name in files]
            return commit, json.dumps({"id": NAME, "sha": commit, "siblings": siblings}).encode()
        if action == "tree":
            entries = [
                {"type": "file", "path": name, "size": path.stat().st_size, "oid": name}
                for name, path in files.items()
            ]
            return commit, json.dumps([] if filename else entries).encode()
        return commit, files[filename].read_bytes() if filename in files else None

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            state.request_count += 1
            commit, body = get_response(self.path)
            self.send_response(state.error_status or (404 if body is None else 200))
            self.send_header("Content-Length", len(body or b""))
            self.send_header("ETag", hashlib.sha256(body or b"").hexdigest())
            self.send_header("X-Repo-Commit", commit)
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(hf_api.api, "endpoint", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield state
        server.shutdown()


def embed_texts(source):
    return Encoder(str(source), precision="float32").passages(Corpus(TEXTS)).vectors


def test_encoder_without_modules_file_is_fetched_once(mirror, encoder_path):
    np.testing.assert_array_equal(embed_texts(NAME), embed_texts(encoder_path))
    mirror.request_count = 0
    np.testing.assert_array_equal(embed_texts(NAME), embed_texts(encoder_path))
    assert mirror.request_count == 0


def test_encoder_with_failed_fetch_names_cause(mirror, tmp_path, monkeypatch):
    for source in ("clinic/absent", f"{NAME}@v9"):
        with pytest.raises(
            InputError, match=r"is not on disk and could not be fetched.*no such model or rev"
        ):
            embed_texts(source)
    (tmp_path / "file").touch()
    monkeypatch.setenv("SENTENCE_TRANSFORMERS_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match=r"could not be fetched.*Not a directory"):
        embed_texts(NAME)


@pytest.mark.parametrize("by_directory", [False, True])
def test_encoder_with_transformers_only_cache_fetches_pooling(
    mirror, hub_cache, encoder_path, cls_model, by_directory
):
    snapshot = add_snapshot(hub_cache, encoder_path)
    mirror.commits[OLD_COMMIT] = cls_model
    expected = SentenceTransformer(str(cls_model)).encode(TEXTS)
    np.testing.assert_allclose(embed_texts(snapshot if by_directory else NAME), expected, atol=1e-5)


@pytest.mark.parametrize("missing_file", ["modules.json", "1_Pooling/config.json"])
def test_encoder_offline_with_incomplete_cache_raises(hub_cache, cls_model, missing_file):
    snapshot = add_snapshot(hub_cache, cls_model)
    (snapshot / missing_file).unlink()
    for source in (NAME, snapshot):
        with pytest.raises(InputError, match=r"lacks the files that define its pooling.*\.save\("):
            embed_texts(source)


def test_encoder_with_server_error_does_not_assume_mean_pooling(mirror, hub_cache, encoder_path):
    add_snapshot(hub_cache, encoder_path)
    mirror.error_status = 403
    with pytest.raises(InputError, match="lacks the files that define its pooling"):
        embed_texts(NAME)
    assert not list(hub_cache.rglob("modules.json"))


@pytest.mark.parametrize("source", ["tiny", "sentence-transformers/tiny", f"tiny@{OLD_COMMIT}"])
def test_encoder_offline_with_complete_cache_loads(hub_cache, cls_model, source):
    add_snapshot(hub_cache, cls_model, "sentence-transformers/tiny")
    np.testing.assert_array_equal(embed_texts(source), embed_texts(cls_model))


def test_encoder_with_pinned_revision_ignores_main(mirror, encoder_path, cls_model):
    mirror.commits[NEW_COMMIT] = cls_model
    np.testing.assert_array_equal(embed_texts(f"{NAME}@{OLD_COMMIT}"), embed_texts(encoder_path))
    np.testing.assert_array_equal(embed_texts(NAME), embed_texts(cls_model))


@pytest.mark.parametrize("keeps_cache", [False, True])
def test_load_after_main_moves_uses_recorded_revision(mirror, hub_cache, tmp_path, keeps_cache):
    model = make_small_model("tsntm", encoder=NAME)
    assert model.get_settings()["encoder_commit_hash"] == OLD_COMMIT
    expected = model.fit(generate_topic_texts()[0]).transform(TEXTS)
    assert model.fitted_on_["encoder_revision"] == OLD_COMMIT
    model.save(tmp_path / "model")
    if not keeps_cache:
        shutil.rmtree(hub_cache)
    mirror.commits[NEW_COMMIT] = write_encoder(tmp_path / "new", TOPIC_WORDS[0], seed=1)
    add_snapshot(hub_cache, mirror.commits[NEW_COMMIT], commit=NEW_COMMIT)
    np.testing.assert_array_equal(load(tmp_path / "model").transform(TEXTS), expected)


@pytest.mark.parametrize("is_cache_completed", [False, True])
def test_format_1_model_fitted_on_incomplete_cache_keeps_mean_pooling(
    hub_cache, tmp_path, is_cache_completed
):
    source = FORMAT_1 / "encoder"
    add_snapshot(hub_cache, add_cls_pooling(source, tmp_path / "cls") if is_cache_completed else source)
    features = load(FORMAT_1 / "models/bertopic", encoder=NAME).transform(
        pl.read_csv(FORMAT_1 / "scored.csv")["text"]
    )
    expected = pl.read_parquet(FORMAT_1 / "expected/models/bertopic.parquet")[:, -features.shape[1] :]
    np.testing.assert_allclose(features, expected, atol=1e-4)


def test_format_1_model_keeps_underscores_and_has_no_prompt(tmp_path, embedded_texts):
    original = FORMAT_1 / "encoder"
    renamed = shutil.copytree(original, tmp_path / "e5-small-v2")
    texts = ["chest ___ pain"]
    features = [
        load(FORMAT_1 / "models/bertopic", encoder=str(encoder)).transform(texts)
        for encoder in (original, renamed)
    ]
    assert embedded_texts == texts * 2
    np.testing.assert_array_equal(*features)
