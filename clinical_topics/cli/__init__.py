"""The command line. Each command parses its options, calls one API function and prints the result."""

import gc
import sys
import warnings

import typer

from clinical_topics.cli import (
    cohort,
    compare,
    demo,
    evaluate,
    outputs,
    synth,
    topic_review,
    topics,
    training,
)
from clinical_topics.cli.console import print_log_messages, stderr
from clinical_topics.cli.inputs import InputCommand, LabeledInputCommand
from clinical_topics.errors import ClinicalTopicsError
from clinical_topics.shutdown import skip_final_garbage_collection

# Imports create about a million objects that stay alive, which the default threshold would scan repeatedly.
_GC_THRESHOLD = 200_000

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # Its tracebacks can show local variables, which may hold notes.
)
app.command("demo")(demo.run_demo)
app.command("synth")(synth.run_synth)
app.command("cohort")(cohort.run_cohort)
app.command("evaluate", cls=LabeledInputCommand)(evaluate.run_evaluate)
app.command("fit", cls=LabeledInputCommand)(training.run_fit)
app.command("featurize", cls=InputCommand)(outputs.run_featurize)
app.command("topics", cls=LabeledInputCommand)(topics.run_topics)
app.command("name-topics")(topic_review.run_name_topics)
app.command("rating-sheet")(topic_review.run_rating_sheet)
app.command("score-sheets")(topic_review.run_score_sheets)
app.command("compare", cls=LabeledInputCommand)(compare.run_compare)
app.command("concepts", cls=InputCommand)(outputs.run_concepts)
app.command("train", cls=LabeledInputCommand)(training.run_train)
app.command("predict", cls=LabeledInputCommand)(outputs.run_predict)
app.command("explain", cls=LabeledInputCommand)(outputs.run_explain)


@app.callback()
def configure_logging(context: typer.Context) -> None:
    """From MIMIC files or your own notes to topic features and a per-diagnosis AUC report."""
    context.with_resource(print_log_messages())


def main() -> None:
    """Run a command. A failure that the user can fix gives one message and exit status 1."""
    gc.set_threshold(_GC_THRESHOLD)
    skip_final_garbage_collection()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (ClinicalTopicsError, OSError) as error:
        stderr.print(f"Error: {error}")
        sys.exit(1)
