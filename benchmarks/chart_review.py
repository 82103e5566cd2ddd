"""Measure the chart-review page in Chromium, with 1,000 synthetic stays of 1,500 words and 25 labels.

PYTHONPATH=tests python benchmarks/chart_review.py
"""

import statistics
import tempfile
from itertools import cycle, islice
from pathlib import Path

from common import measure_cpu_time
from printing import print_table

import clinical_topics as ct
from clinical_topics.classifiers.explanations.explainer import explain_documents
from clinical_topics.classifiers.explanations.results import ExplainedDocument
from clinical_topics.report.review import write_review_page
from helpers.chromium import start_browser

DOCUMENT_COUNT = 1_000
DISTINCT_DOCUMENT_COUNT = 40  # The page stores and renders each copy like any other document.
MIN_WORD_COUNT = 1_500
REPETITIONS = 9
ACTIONS = {
    "Next document": "dispatch('list', new KeyboardEvent('keydown', {key: 'j', bubbles: true}))",
    "Agree": "dispatch('list', new KeyboardEvent('keydown', {key: 'a', bubbles: true}))",
    "Filter 25,000 predictions": "document.querySelector('#results > *').click()",
    "Choose an outcome": "labelSelect.selectedIndex++; dispatch('label', new Event('change'))",
    "Change the threshold": "thresholdInput.value++; dispatch('threshold', new Event('input'))",
}
# Each action ends after the frame that shows its result.
ACTION_SCRIPT = """
const dispatch = (id, event) => document.getElementById(id).dispatchEvent(event);
%s;
return new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
"""


def write_page(directory: Path) -> Path:
    ct.write_database(directory / "mimic", 400)
    ct.build_cohort(directory / "mimic", "los-48h", directory / "long")
    ct.build_cohort(directory / "mimic", "phenotypes-24h", directory / "cohort")
    predictor = ct.train_classifier(directory / "cohort", ct.HDDM([8, 16, 32], steps=100))
    stays = ct.read_dataset(directory / "long")
    stays = stays[stays.texts.str.count_matches(r"\S+") >= MIN_WORD_COUNT][:DISTINCT_DOCUMENT_COUNT]
    explanations = list(explain_documents(predictor, stays.texts, notes=stays.notes))
    documents = (
        ExplainedDocument(index, explanation, dict.fromkeys(predictor.labels_, index % 2))
        for index, explanation in enumerate(islice(cycle(explanations), DOCUMENT_COUNT))
    )
    path = directory / "index.html"
    options = {"predictor": predictor, "source": stays.source, "id_column": "stay_id"}
    _, seconds = measure_cpu_time(lambda: write_review_page(path, documents, **options))
    word_count = stays.texts.str.count_matches(r"\S+").mean()
    print(f"{len(stays)} distinct stays of {word_count:,.0f} words, {len(predictor.labels_)} labels.")
    print(f"{path.stat().st_size / 1e6:.0f} MB, written in {seconds:.1f} CPU seconds.\n")
    return path


def measure_page(path: Path) -> list[list[str]]:
    """Return the CPU time of the page's main thread for loading, and its median for each of `ACTIONS`."""
    with start_browser() as browser:
        browser.execute_cdp_cmd("Performance.enable", {"timeDomain": "threadTicks"})

        def read_milliseconds() -> float:
            metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return 1_000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        def measure_action(script: str) -> float:
            start = read_milliseconds()
            browser.execute_script(ACTION_SCRIPT % script)
            return read_milliseconds() - start

        browser.get(path.as_uri())
        browser.execute_script(ACTION_SCRIPT % "")
        durations = {"Open the page": read_milliseconds()}
        for name, script in ACTIONS.items():
            durations[name] = statistics.median(measure_action(script) for _ in range(REPETITIONS))
    return [[name, f"{milliseconds:,.0f}"] for name, milliseconds in durations.items()]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(["Action", "CPU milliseconds"], measure_page(write_page(Path(temporary_directory))))
