"""The configuration of the documentation site, which `make docs` builds with Sphinx.

The source directory is the repository's root, so the same relative links work there and on the site. The
pages are plain Markdown. The navigation and the generated reference are appended as Sphinx reads them.
"""

import inspect
import shutil
from importlib import import_module
from pathlib import Path

from pygments.lexers import TextLexer
from sphinx.application import Sphinx
from typer.main import get_command
from typer.testing import CliRunner

import clinical_topics
from clinical_topics.cli import app as command_line

project = html_title = "clinical-topics"
release = clinical_topics.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**", "reports/*.md"]
exclude_patterns = [".*", "build"]
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
smartquotes = False  # It would turn "--out" into a dash.
default_role = "literal"
myst_heading_anchors = 4
nb_execution_mode = "off"
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False
napoleon_use_rtype = False
autodoc_inherit_docstrings = False  # Otherwise each model repeats the methods that it overrides.
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # The docstrings state the types.
python_maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

# A name is relative to docs/. A page of that directory that is not listed is appended to the how-to pages.
NAVIGATION = {
    "Tutorial": "installation tutorial hospital-export example",
    "How-to": "cohorts tasks inputs evaluation report choosing models features comparison prediction "
    "explanations chart-review topic-review concepts custom-models clusters synthetic",
    "Methods": "hddm other-models embeddings baselines statistics",
    "Reference": "reference/python reference/commands reference/inputs reference/evaluation ../CHANGELOG",
    "Development": "architecture ../CONTRIBUTING",
    "Measurements": "../reports/README",
}
# The names that the manual uses, beyond those in `clinical_topics.__all__`.
SUBMODULE_NAMES = {
    "api.window_arrays": "WindowArray",
    "cohort.ccs": "categories",
    "cohort.sources": "CohortSource",
    "cohort.task": "PredictionTask StayCriteria NoteWindow Diagnoses LengthOfStay Death Readmission "
    "QueryLabels AllNotes OmopSettings",
    "data": "read_batches read_pubtator Batch Labels Source DataWarning",
    "report": "write_report",
    "report.comparison": "write_comparison",
    "report.explorer": "explore write_explorer",
    "study": "plan_study open_folder run_study collect_results read_split read_features Comparison Progress "
    "connect_cluster",
    "text.concepts": "Linker rewrite",
    "text.embeddings": "Encoder",
    "topics.measures": "completion_perplexity reconstruction_perplexity topic_quality tree_quality stability "
    "LevelQuality TreeQuality",
}
# Their entries include inherited methods, which the entries of their subclasses omit.
BASE_CLASSES = ("Featurizer", "Classifier")
# scikit-learn's methods, whose docstrings link into its own site.
EXCLUDED_MEMBERS = (
    "get_metadata_routing, set_output, set_fit_request, set_transform_request, set_predict_proba_request, "
    "set_score_request"
)


def format_toctree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["```{toctree}", *options, "", *pages, "```\n"])


def format_navigation(app: Sphinx) -> str:
    sections = {
        caption: [f"docs/{name}".removeprefix("docs/../") for name in names.split()]
        for caption, names in NAVIGATION.items()
    }
    unlisted_pages = app.env.found_docs.difference(*sections.values())
    sections["How-to"] += sorted(page for page in unlisted_pages if page.startswith("docs/"))
    return "".join(format_toctree(pages, caption) for caption, pages in sections.items())


def format_report_navigation(app: Sphinx) -> str:
    pages = app.env.found_docs - {"reports/README"}
    return format_toctree(sorted(f"/{page}" for page in pages if page.startswith("reports/")))


def format_autodoc_entry(module: str, name: str) -> str:
    lines = [f".. autofunction:: {module}.{name}"]
    if module == "clinical_topics.cohort.task":  # The sections of a task file, whose methods are internal.
        lines = [f".. autoclass:: {module}.{name}"]
    elif inspect.isclass(getattr(import_module(module), name)):
        lines = [f".. autoclass:: {module}.{name}", ":members:", f":exclude-members: {EXCLUDED_MEMBERS}"]
        if name in BASE_CLASSES:
            lines.append(":inherited-members: BaseEstimator, TransformerMixin, ClassifierMixin")
    return "```{eval-rst}\n" + "\n   ".join(lines) + "\n```\n"


def get_export_category(name: str) -> str:
    value = getattr(clinical_topics, name)
    if not inspect.isclass(value):
        return "Functions"
    if issubclass(value, Exception):
        return "Exceptions"
    if name in (*BASE_CLASSES, "TopicModel"):
        return "Base classes"
    is_model = issubclass(value, clinical_topics.Featurizer | clinical_topics.Classifier)
    return "Models" if is_model else "Data, settings and results"


def format_python_reference(app: Sphinx) -> str:
    categories = ("Functions", "Data, settings and results", "Models", "Base classes", "Exceptions")
    sections = {category: [] for category in categories}
    for name in sorted(clinical_topics.__all__):
        sections[get_export_category(name)].append(format_autodoc_entry("clinical_topics", name))
    for submodule, names in SUBMODULE_NAMES.items():
        module = f"clinical_topics.{submodule}"
        sections[module] = [format_autodoc_entry(module, name) for name in names.split()]
    return "\n".join(f"## {title}\n\n" + "\n".join(entries) for title, entries in sections.items())


def format_command_reference(app: Sphinx) -> str:
    command_line.rich_markup_mode = None  # Plain text, without boxes.
    sections = []
    for name in get_command(command_line).commands:
        result = CliRunner().invoke(command_line, [name, "--help"], prog_name=project, catch_exceptions=False)
        sections.append(f"## {name}\n\n```text\n{result.stdout.strip()}\n```\n")
    return "\n".join(sections)


GENERATORS = {
    "README": format_navigation,
    "reports/README": format_report_navigation,
    "docs/reference/python": format_python_reference,
    "docs/reference/commands": format_command_reference,
}


def append_generated_text(app: Sphinx, page: str, source: list[str]) -> None:
    if page in GENERATORS:
        source[0] += "\n" + GENERATORS[page](app)


def copy_home_page(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copyfile(Path(app.outdir, "README.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", append_generated_text)
    app.connect("build-finished", copy_home_page)
