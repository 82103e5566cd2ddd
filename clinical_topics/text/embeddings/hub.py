"""Resolve a Hugging Face name to a complete snapshot in the hub cache, downloading only what is missing."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from clinical_topics.errors import InputError
from clinical_topics.text.embeddings.model_files import (
    MODULES_FILE,
    has_module_files,
    has_weights_and_vocabulary,
)

_REFERENCE = re.compile(
    r"(?P<name>(?:\w[\w.-]*/)?\w[\w.-]*)(?:@(?P<revision>\w[\w-]*(?:[./][\w-]+)*))?", re.A
)
_REPOSITORY_PREFIX = "models--"


@dataclass(frozen=True)
class HubModel:
    """A repository `name` at a `revision` (a commit, tag or branch), and the cache that stores it."""

    name: str
    revision: str
    cache_directory: Path

    @classmethod
    def from_reference(cls, reference: str) -> "HubModel | None":
        """Parse `NAME` or `NAME@REVISION`. Return None for any other string."""
        from huggingface_hub import constants

        if not (match := _REFERENCE.fullmatch(reference)):
            return None
        cache_directory = os.environ.get("SENTENCE_TRANSFORMERS_HOME") or constants.HF_HUB_CACHE
        return cls(match["name"], match["revision"] or "main", Path(cache_directory))

    @classmethod
    def from_snapshot(cls, directory: Path) -> "HubModel | None":
        """Return the name and commit of a snapshot directory, or None if it is not in a hub cache."""
        directory = directory.resolve()
        repository = directory.parent.parent
        if directory.parent.name != "snapshots" or not repository.name.startswith(_REPOSITORY_PREFIX):
            return None
        name = repository.name.removeprefix(_REPOSITORY_PREFIX).replace("--", "/")
        return cls(name, directory.name, repository.parent)

    def find_snapshot(self) -> Path | None:
        """Return the cached snapshot of this revision if it has weights. It may lack the pooling files."""
        from huggingface_hub import try_to_load_from_cache

        for name in self._list_repository_names():
            for filename in (MODULES_FILE, "config.json"):
                path = try_to_load_from_cache(name, filename, self.cache_directory, self.revision)
                if isinstance(path, str) and has_weights_and_vocabulary(Path(path).parent):
                    return Path(path).parent
        return None

    def list_snapshots(self) -> list[Path]:
        """Return every cached snapshot of the repository that has weights, at any revision."""
        patterns = (
            f"{_REPOSITORY_PREFIX}{name.replace('/', '--')}/snapshots/*"
            for name in self._list_repository_names()
        )
        snapshots = (path for pattern in patterns for path in sorted(self.cache_directory.glob(pattern)))
        return list(filter(has_weights_and_vocabulary, snapshots))

    def fetch_snapshot(self) -> Path:
        """Return a snapshot that defines the model's pooling. A complete one needs no network."""
        cached = self.find_snapshot()
        if cached and is_snapshot_complete(cached):
            return cached
        try:
            return self._download_snapshot()
        except Exception as error:  # The HTTP library, and so its errors, differ between hub releases.
            cause = str(error).partition("\n")[0].rstrip(".")
        if cached:
            raise InputError(
                f"The cached copy of the encoder '{self.name}' in {cached} lacks the files that define its "
                f"pooling, such as {MODULES_FILE}, and they could not be fetched from Hugging Face: {cause}. "
                f"Run SentenceTransformer('{self.name}').save(DIRECTORY) on a machine that is online, and "
                "give that directory as `encoder`."
            )
        raise InputError(
            f"The encoder '{self.name}' is not on disk and could not be fetched from Hugging Face at "
            f"revision '{self.revision}': {cause}. Check the name and the revision, or save the model on a "
            "machine that is online and give its directory as `encoder`."
        )

    def _list_repository_names(self) -> list[str]:
        return [self.name] if "/" in self.name else [f"sentence-transformers/{self.name}", self.name]

    def _download_snapshot(self) -> Path:
        # This check fails immediately on an offline machine. The loader would retry for minutes, and then
        # treat an unreachable modules.json as absent.
        for name in self._list_repository_names():
            model = replace(self, name=name)
            has_modules = model._has_remote_file(MODULES_FILE)
            if has_modules or model._has_remote_file("config.json"):
                break
        else:
            raise FileNotFoundError("there is no such model or revision, or access to it needs a token")
        from sentence_transformers import SentenceTransformer

        # The loader downloads only the files that the model needs.
        SentenceTransformer(
            name, device="cpu", revision=self.revision, cache_folder=str(self.cache_directory)
        )
        snapshot = model.find_snapshot()
        if snapshot is None or (has_modules and not has_module_files(snapshot)):
            raise FileNotFoundError("the download lacks the model's weights, vocabulary or pooling files")
        if not has_modules:
            _mark_modules_absent(snapshot)
        return snapshot

    def _has_remote_file(self, filename: str) -> bool:
        """Return False only on a 404 response, and raise every other error."""
        from huggingface_hub import file_exists
        from huggingface_hub.errors import HfHubHTTPError

        try:
            return file_exists(self.name, filename, revision=self.revision)
        except HfHubHTTPError as error:
            if error.response.status_code != 404:  # A mirror's 404 is raised, unlike the hub's.
                raise
            return False


def _get_absence_marker(snapshot: Path) -> Path:
    """Return the file by which the hub cache records that this commit has no modules.json."""
    return snapshot.parents[1] / ".no_exist" / snapshot.name / MODULES_FILE


def _mark_modules_absent(snapshot: Path) -> None:
    """Record a mirror's 404, which the hub client does not. A read-only cache is left unchanged."""
    marker = _get_absence_marker(snapshot)
    with suppress(OSError):
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()


def is_snapshot_complete(snapshot: Path) -> bool:
    """Return whether the pooling is known. `AutoModel.from_pretrained` never downloads modules.json."""
    if (snapshot / MODULES_FILE).exists():
        return has_module_files(snapshot)
    return _get_absence_marker(snapshot).exists()
