import gzip
import json
import pickle
import re
import shutil

import polars as pl
import pytest

from clinical_topics import TFIDF, Tokenizer, load
from clinical_topics.errors import InputError
from clinical_topics.text.concepts import Linker, Terminology, cache

TABLE = "concept,alias,name,semantic_type\nC1,CHF,Heart failure,T047\nC2,ASA,Aspirin,T109|T121\n"
OBO = r"""format-version: 1.2

[Term]
id: X:1
name: heart failure ! a comment
synonym: "the \"weak\" heart" EXACT []
synonym: "oedema" RELATED []
xref: UMLS_CUI:C0000002
xref: UMLS:C0000001 {source="X"}

[Term]
id: X:2
name: fever

[Term]
id: X:3
name: cough
is_obsolete: true

[Typedef]
id: part_of
name: part of
"""


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def link_text(terminology, text):
    return Linker(terminology).link(pl.Series([text])).select("cui", "name", "semantic_type").rows()


def format_mrconso_row(cui, text, status="S", language="ENG", suppress="N"):
    return f"{cui}|{language}|{status}|L1|PF|S1|Y|A1||||OWN|PT|1|{text}|0|{suppress}||\n"


@pytest.fixture
def umls(tmp_path):
    rows = [
        format_mrconso_row("C1", '"Weak" heart (disorder)'),
        format_mrconso_row("C1", "Heart failure", status="P"),
        format_mrconso_row("C1", "Herzinsuffizienz", status="P", language="GER"),
        format_mrconso_row("C1", "failure", suppress="O"),
        format_mrconso_row("C2", "Aspirin", status="P"),
    ]
    write_file(tmp_path / "2030AA/META/MRCONSO.RRF", "".join(rows))
    types = "C1|T047|B|Disease or Syndrome|AT1||\nC2|T121|A|Pharmacologic Substance|AT2|256|\n"
    write_file(tmp_path / "2030AA/META/MRSTY.RRF", types + "C2|T109|A|Organic Chemical|AT3||\n")
    return tmp_path


def test_open_umls_reads_current_english_strings(umls):
    terminology = Terminology.open(umls)
    assert terminology == Terminology.open(umls / "2030AA/META/MRCONSO.RRF")
    assert link_text(terminology, "weak heart, Herzinsuffizienz, failure, aspirin") == [
        ("C1", "Heart failure", "T047"),
        ("C2", "Aspirin", "T109|T121"),
    ]
    assert terminology.names(["C2", "C1", "C2"]) == ["Aspirin", "Heart failure", "Aspirin"]
    assert terminology.names([]) == []
    with pytest.raises(InputError, match="'C3' is not a concept"):
        terminology.names(["C3"])


def test_open_with_semantic_filters_keeps_matching_concepts(umls):
    def select_cuis(**filters):
        return Terminology.open(umls, **filters).concepts["cui"].to_list()

    assert select_cuis(semantic_types=["T121"]) == select_cuis(semantic_groups="Chemicals & Drugs") == ["C2"]
    assert select_cuis(semantic_types=["disease or syndrome"]) == ["C1"]
    assert select_cuis(semantic_types=["T047"], semantic_groups=["CHEM"]) == ["C1", "C2"]
    for filters, message in [
        ({"semantic_types": ["T047", "Diseese"]}, "not a semantic type"),
        ({"semantic_groups": ["DIS"]}, "not a semantic group"),
        ({"semantic_groups": ["GEOG"]}, "No concept"),
    ]:
        with pytest.raises(InputError, match=message):
            select_cuis(**filters)
    (umls / "2030AA/META/MRSTY.RRF").unlink()
    with pytest.raises(InputError, match="no semantic types"):
        select_cuis(semantic_types=["T047"])


def test_open_obo_reads_current_terms_and_exact_synonyms(tmp_path):
    terminology = Terminology.open(write_file(tmp_path / "x.obo.gz", OBO.replace("\n", "\r\n")))
    assert link_text(terminology, 'the "weak" heart, oedema, fever, cough, part of') == [
        ("C0000001", "heart failure", None),
        ("X:2", "fever", None),
    ]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_open_with_several_names_makes_each_an_alias(tmp_path, suffix):
    names = {"concept_id": ["1", "2", "2"], "canonical_name": ["pain", "fever", "pyrexia"]}
    records = pl.DataFrame(names | {"aliases": [[], ["febrile"], None]})
    (records.write_ndjson if suffix == ".jsonl" else records.write_parquet)(path := tmp_path / f"a{suffix}")
    assert link_text(Terminology.open(path), "pain, pyrexia") == [("1", "pain", None), ("2", "fever", None)]


def test_hash_depends_only_on_content_and_filters(tmp_path):
    records = [
        {"concept_id": "C2", "canonical_name": "Aspirin", "aliases": ["ASA"], "types": ["T121", "T109"]},
        {
            "concept_id": "C1",
            "canonical_name": "Heart failure",
            "aliases": ["CHF"],
            "types": ["T047"],
            "definition": "x",
        },
    ]
    lines = "\n".join(map(json.dumps, records))
    excel = "\ufeffMy terms;;;\r\n" + TABLE.replace(",", " ;").replace("\n", "\r\n").replace("alias", "Alias")
    table = Terminology.open(write_file(tmp_path / "a.csv", TABLE))
    for name, content in {
        "kb.jsonl": lines,
        "kb.jsonl.gz": lines,
        "kb.json": json.dumps(records),
        "kb.json.gz": "\ufeff" + json.dumps(records, indent=2),
        "b.csv": excel.replace("CHF", "CHF\0"),
    }.items():
        assert Terminology.open(write_file(tmp_path / name, content)).hash == table.hash
    assert Terminology.open(tmp_path / "a.csv", semantic_groups=["DISO", "CHEM"]).hash != table.hash
    assert Terminology.open(write_file(tmp_path / "a.csv", TABLE.replace("CHF", "CCF"))).hash != table.hash


def test_cache_is_private_reused_and_rebuilt_when_corrupt(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    first = Terminology.open(write_file(tmp_path / "a.csv", TABLE))
    assert all(path.stat().st_mode & 0o077 == 0 for path in (tmp_path / "cache").rglob("*"))
    next(tmp_path.rglob("aliases.parquet")).write_bytes(b"corrupt")
    assert Terminology.open(tmp_path / "a.csv").aliases.equals(first.aliases)
    monkeypatch.delattr(cache, "read_source")
    assert Terminology.open(write_file(tmp_path / "moved.csv", TABLE)) == first


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "code,term\n1,fever\n", "needs the columns concept and alias, and has: code, term"),
        ("a.csv", "concept,alias\n1,fever\n,cough\n", "Row 2 of a.csv has no concept"),
        ("a.csv", "concept,alias\n", "no alias"),
        ("a.csv", "concept,alias\n1,the\n2,12\n", "no alias"),
        ("a.csv", "concept,alias\n1,fièvre\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "concept,alias\n1,fever|pyrexia\n", "lists several aliases"),
        ("a.owl", "<rdf/>", "not a supported terminology format"),
        ("a.obo", "<html/>", "no alias"),
        (
            "a.jsonl",
            '{"concept_id": "1", "aliases": ["fever"]}\n{"concept_id": "2", "ali',
            "truncated",
        ),
        (
            "MRCONSO.RRF",
            format_mrconso_row("C1", "Fever") + format_mrconso_row("C2", "Cough")[:-9],
            "may be truncated",
        ),
        ("MRCONSO.RRF.aa.gz", format_mrconso_row("C1", "Fever"), r"lacks the part MRCONSO.RRF.ab.gz"),
        ("MRCONSO.RRF.ab.gz", format_mrconso_row("C1", "Fever"), r"lacks the part MRCONSO.RRF.aa.gz"),
        ("MRCONSO.RRF", "", "no alias"),
        ("a.json", '[{"concept_id": "1", "aliases": ["fever"]}, {"conc', "Invalid JSON"),
        ("a.json", '[{"concept_id": "1", "aliases": "fever"}]', "should be a valid array"),
        ("a.json", '[{"aliases": ["fever"]}]', "Record 1 of a.json has no concept_id"),
        ("a.json", '{"graphs": []}', "give an ontology as .obo"),
        ("a.json", "[]", "no alias"),
        ("MRSTY.RRF", "C1|T047|B|Disease or Syndrome|AT1||\n", "MRCONSO"),
    ],
)
def test_open_invalid_file_raises(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        Terminology.open(write_file(tmp_path / name, content))


def test_open_missing_source_raises(tmp_path):
    with pytest.raises(InputError, match="no file or directory"):
        Terminology.open(tmp_path / "a.csv")
    with pytest.raises(InputError, match="holds no MRCONSO"):
        Terminology.open(tmp_path)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_open_with_split_umls_tables_equals_whole_tables(umls, tmp_path_factory, monkeypatch, suffix):
    expected = Terminology.open(umls)
    monkeypatch.setattr("clinical_topics.text.concepts.umls._BLOCK_BYTES", 50)
    directory = tmp_path_factory.mktemp("release") / "META"
    for table in ("MRCONSO.RRF", "MRSTY.RRF"):
        content = (umls / "2030AA/META" / table).read_bytes()
        for part, data in {"aa": content[:30], "ab": content[30:90], "ac": content[90:] + b"\n \n"}.items():
            write_file(directory / f"{table}.{part}{suffix}", data)
    for path in (directory.parent, directory, directory / f"MRCONSO.RRF.ab{suffix}"):
        assert Terminology.open(path).hash == expected.hash
    (directory / f"MRCONSO.RRF.ac{suffix}").unlink()
    with pytest.raises(InputError, match="lack its next part"):
        Terminology.open(directory)


def write_obo(path, terms):
    stanzas = [
        f"[Term]\nid: X:{index}\nname: {name}\n" + "".join(f"xref: UMLS_CUI:C000000{cui}\n" for cui in cuis)
        for index, (name, cuis) in enumerate(terms)
    ]
    return write_file(path, "\n".join(stanzas))


def test_open_with_shared_umls_id_keeps_obo_terms_distinct(tmp_path):
    terms = [("dysentery", [1]), ("diarrhea", [1]), ("colitis", [2, 3]), ("ileitis", [2])]
    path = write_obo(tmp_path / "a.obo", [*terms, ("pneumonia", [4]), ("Pneumonia", [4])])
    assert link_text(Terminology.open(path), "dysentery, diarrhea, colitis, ileitis, pneumonia") == [
        ("X:0", "dysentery", None),
        ("X:1", "diarrhea", None),
        ("C0000003", "colitis", None),
        ("C0000002", "ileitis", None),
        ("C0000004", "pneumonia", None),
    ]


def test_load_with_format_1_obo_hash_keeps_merged_terms(tmp_path):
    path = write_obo(tmp_path / "a.obo", [("dysentery", [1]), ("diarrhea", [1])])
    merged = write_file(tmp_path / "a.csv", "concept,alias\nC0000001,dysentery\nC0000001,diarrhea\n")
    tokenizer = Tokenizer(terminology=Terminology.open(merged))
    format_1_obo_hash = "877cafba0d7ef562ee1e3e153d52144914d8fd97a0a9916f15fd68976b6fc298"
    assert tokenizer.terminology.hash == format_1_obo_hash
    texts = ["diarrhea today", "dysentery today"] * 3
    model = TFIDF(tokenizer=tokenizer).fit(texts)
    model.save(tmp_path / "model")
    features = load(tmp_path / "model", terminology=path).transform(texts)
    assert features.toarray().tolist() == model.transform(texts).toarray().tolist()
    with pytest.raises(InputError, match="fitted with another terminology"):
        load(tmp_path / "model", terminology=write_obo(path, [("diarrhea", [1])]))


def test_open_with_mesh_columns_reads_synonyms(tmp_path):
    table = {"mesh_id": ["D1", "D2"], "name": ["Fever", "Aspirin"], "synonyms": [["Pyrexia"], []]}
    pl.DataFrame(table | {"tree_numbers": [["C23"], ["D02"]]}).write_parquet(tmp_path / "mesh.parquet")
    mentions = link_text(Terminology.open(tmp_path / "mesh.parquet"), "pyrexia, aspirin")
    assert mentions == [("D1", "Fever", None), ("D2", "Aspirin", None)]


def test_open_with_real_mesh_descriptors_reads_all(shared_data):
    mesh = Terminology.open(shared_data / "vocab/mesh_descriptors.parquet")
    assert len(mesh.concepts) == 30_764
    assert link_text(mesh, "Temephos") == [("D000002", "Temefos", None)]


def test_pickle_has_no_aliases_and_reloads_them_locally(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    source = write_file(tmp_path / "a.csv", TABLE)
    pickled = pickle.dumps(Terminology.open(source))
    assert b"Heart" not in pickled
    for _ in ("from the cache", "from the source"):
        assert pickle.loads(pickled).names(["C1"]) == ["Heart failure"]
        shutil.rmtree(tmp_path / "cache")
    write_file(source, TABLE.replace("Heart", "Renal"))
    with pytest.raises(InputError, match=r"a\.csv is missing or has changed"):
        pickle.loads(pickled).names(["C1"])


def test_cache_key_covers_every_text_module_that_compiles_aliases():
    covered_files = cache.list_code_files()
    sources = "".join(path.read_text("utf-8") for path in covered_files if path.suffix == ".py")
    imported_modules = set(
        re.findall(r"(?m)^from clinical_topics\.text\.(?:concepts\.)?(\w+) import", sources)
    )
    assert "preprocessing" in imported_modules
    covered_names = {path.parent.name if path.stem == "__init__" else path.stem for path in covered_files}
    assert imported_modules | {"en", "default_senses"} <= covered_names


def test_load_after_code_change_recompiles_and_accepts_terminology(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINICAL_TOPICS_CACHE", str(tmp_path / "cache"))
    path = write_file(tmp_path / "a.csv", TABLE)
    TFIDF(tokenizer=Tokenizer(terminology=Terminology.open(path))).fit(["CHF"] * 3).save(tmp_path / "model")
    monkeypatch.setattr(cache, "list_code_files", lambda: [write_file(tmp_path / "aliases.py", "changed")])
    assert load(tmp_path / "model", terminology=path).transform(["CHF"]).toarray().tolist() == [[1]]
    assert len(list(tmp_path.rglob("aliases.parquet"))) == 2


def test_repr_shows_source_without_aliases_or_excluded_words(tmp_path):
    terminology = Terminology.open(write_file(tmp_path / "a.csv", TABLE))
    expected = f"Terminology(source='a.csv', hash='{terminology.hash[:12]}...')"
    assert repr(Linker(terminology)).startswith(f"Linker(terminology={expected}, language='en'")
    tokenizer = Tokenizer(exclude=["hopewell"], terminology=terminology)
    assert repr(tokenizer) == f"Tokenizer(exclude=<1 hidden>, terminology={expected})"
