"""The package's import order, inheritance depth and start-up cost."""

import ast
import re
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from itertools import pairwise
from pathlib import Path

import clinical_topics
from clinical_topics.estimators.base import BaseTextEstimator

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "clinical_topics"
LAYERS = [
    *["errors", "optional", "shutdown", "threads", "plotting", "storage", "note_metadata"],
    *["cohort", "synthetic", "data"],
    *["memoization", "simd", "sparse_product"],
    *["neural", "text", "metrics", "privacy", "model_selection", "estimators", "heads", "topics"],
    *["classifiers", "config", "study", "report", "api", "cli"],
]
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def find_imports(module, *, include_type_imports=True):
    """Return the package's modules that `module` imports anywhere, inside functions too."""
    source = MODULE_PATHS[module].read_text("utf-8")
    if not include_type_imports:
        source = re.sub(r"(?m)^if TYPE_CHECKING:\n(?:(?:    .*)?\n)+", "", source)
    names = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.add(submodule if submodule in MODULE_PATHS else node.module)
    return names & MODULE_PATHS.keys() - {"clinical_topics"}


def find_loaded_modules(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return set(process.stderr.split())


def test_imports_point_only_to_earlier_layers():
    violations = [
        f"{module} imports {imported}"
        for module in MODULE_PATHS.keys() - {"clinical_topics"}
        for imported in find_imports(module)
        if LAYERS.index(imported.split(".")[1]) > LAYERS.index(module.split(".")[1])
    ]
    assert violations == []


def test_imports_have_no_cycle():
    graph = {module: find_imports(module, include_type_imports=False) for module in MODULE_PATHS}
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)  # A cycle raises CycleError.


def test_estimators_inherit_singly_from_at_most_six_classes():
    exports = [getattr(clinical_topics, name) for name in clinical_topics.__all__]
    estimators = [cls for cls in exports if isinstance(cls, type) and issubclass(cls, BaseTextEstimator)]
    assert len(estimators) > 17
    for estimator in estimators:
        chain = [cls for cls in estimator.__mro__ if cls.__module__.startswith("clinical_topics")]
        assert len(chain) <= 6, estimator
        assert all(issubclass(child, parent) for child, parent in pairwise(chain)), estimator


def test_tests_mirror_the_package():
    directories = {path.parent.relative_to(ROOT / "tests") for path in ROOT.glob("tests/**/test_*.py")}
    assert {directory for directory in directories if not (PACKAGE / directory).is_dir()} == {Path("gpu")}


def test_help_imports_no_large_library():
    modules = find_loaded_modules("from clinical_topics.cli import app; app(['evaluate', '--help'])")
    assert not modules & {"numpy", "polars", "torch", "sklearn", "duckdb", "matplotlib"}


def test_features_api_imports_no_classifier_or_optimizer():
    modules = find_loaded_modules("import clinical_topics.api.features")
    assert not modules & {"clinical_topics.classifiers", "scipy.optimize", "matplotlib"}


def test_neural_fit_on_counts_needs_no_table_library():
    libraries = ["polars", "pyarrow", "pandas", "duckdb", "pydantic", "gensim", "matplotlib"]
    corpus = "ct.Corpus.from_counts([[1, 2], [3, 1]] * 5, ['aa', 'bb'])"
    fit = f"ct.GuidedHDDM(2, steps=2).fit_transform({corpus}, [0, 1] * 5)"
    code = f"sys.modules.update(dict.fromkeys({libraries})); import clinical_topics as ct; {fit}"
    assert "torch" in find_loaded_modules(code)


def test_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["packages"]
    assert {module for module, path in MODULE_PATHS.items() if path.name == "__init__.py"} <= set(listed)
