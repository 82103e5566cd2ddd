"""Progress displays: a spinner or bar in a terminal, and one line per finished fit in a log file."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
from rich.text import Text

from clinical_topics.cli.console import stderr

if TYPE_CHECKING:
    from clinical_topics.study import Progress


@contextmanager
def show_status(message: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner with `message`, and yield a function that replaces the message."""
    with _report_embedding_progress(), stderr.status(Text(message)) as status:
        yield status.update


@contextmanager
def show_progress() -> Iterator[Callable[[Progress], None]]:
    """Yield an `on_progress` callback for a run's fits. Ctrl-C within the block says how to resume."""
    bar = rich.progress.Progress(
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=stderr,
        transient=True,
        disable=not stderr.is_interactive,
        refresh_per_second=2,
    )
    task = bar.add_task("Preparing", total=None)

    def update_progress(progress: Progress) -> None:
        fit_count = len(progress.seconds)
        finished_count = fit_count - len(progress.pending)
        description = _describe_remaining_time(progress)
        bar.update(task, total=fit_count, completed=finished_count, description=description)
        if progress.latest is None:
            pending = f"{len(progress.pending)} to run, {progress.worker_count} at a time"
            stderr.print(
                f"{fit_count} fits: {finished_count} already saved, "
                f"{pending if progress.pending else 'none to run'}."
            )
            for model, seconds in progress.estimates.items():
                stderr.print(f"Each fit of {model} will take roughly {format_duration(seconds)}.")
        elif bar.disable:
            duration = format_duration(progress.seconds[progress.latest] or 0)
            stderr.print(
                f"[{finished_count}/{fit_count}] {progress.latest.model}, seed {progress.latest.seed}, "
                f"took {duration}; {description}"
            )

    try:
        with _report_embedding_progress(), bar:
            yield update_progress
    except KeyboardInterrupt:
        stderr.print("Stopped. Finished fits are saved: run the same command to resume.")
        raise


def format_duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"


def _describe_remaining_time(progress: Progress) -> str:
    if not progress.pending:
        return "writing the report"
    seconds = progress.estimate_remaining_seconds()
    if seconds is None:
        return "time left is known after each model's first seed"
    return f"about {format_duration(seconds)} left"


@contextmanager
def _report_embedding_progress() -> Iterator[None]:
    """Print the remaining time after an encoder's first batch, and then after each tenth of the text."""
    from clinical_topics.text.embeddings import progress_callback

    start_time = 0.0
    reported_decile = -1

    def report_progress(completed: int, total: int) -> None:
        nonlocal start_time, reported_decile
        if not completed:
            start_time = time.monotonic()
            reported_decile = -1
        elif completed < total and 10 * completed // total > reported_decile:
            reported_decile = 10 * completed // total
            seconds = (time.monotonic() - start_time) * (total - completed) / completed
            stderr.print(
                f"Embedded {completed / total:.0%} of the text; about {format_duration(seconds)} left."
            )

    token = progress_callback.set(report_progress)
    try:
        yield
    finally:
        progress_callback.reset(token)
