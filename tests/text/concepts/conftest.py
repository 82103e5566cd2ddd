import polars as pl
import pytest

from clinical_topics.text.concepts import Linker, Terminology


@pytest.fixture(scope="module", autouse=True)
def terminology_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module")
def linker_factory(tmp_path_factory):
    def make_linker(concepts):
        """Build a linker from {cui: aliases joined by "|"}. The first alias is the concept's name."""
        path = tmp_path_factory.mktemp("terms") / "terms.parquet"
        aliases = [joined.split("|") for joined in concepts.values()]
        pl.DataFrame({"concept": list(concepts), "alias": aliases}).write_parquet(path)
        return Linker(Terminology.open(path))

    return make_linker
