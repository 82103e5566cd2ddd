"""A synthetic database with notes, for tests and for users without credentialed access."""

from clinical_topics.synthetic.database import write_database

__all__ = ["write_database"]
