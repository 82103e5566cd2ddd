"""The chart-review page. Unlike a report, it quotes notes, so it is written under restricted/."""

from clinical_topics.report.review.errors import write_error_page
from clinical_topics.report.review.write import write_review_page

__all__ = ["write_error_page", "write_review_page"]
