"""Errors that a user can act on. The command line prints them without a traceback."""

import re

_OPTION_PATTERN = re.compile(r"(?<!\S)--(?!out\b|notes\b|channel\b)([a-z][a-z-]*)")


class ClinicalTopicsError(Exception):
    """A failure whose message names the cause and the fix, and never quotes a note.

    A message names options as the command line spells them. A traceback adds their Python spelling.
    """

    def __init__(self, message: str) -> None:
        super().__init__(message)
        options = dict.fromkeys(_OPTION_PATTERN.findall(message))
        if options:
            spellings = ", ".join(f"--{option} is {option.replace('-', '_')}=" for option in options)
            self.add_note(f"In Python, options are keyword arguments: {spellings}")


class InputError(ClinicalTopicsError, ValueError):
    """A file, directory, table or parameter cannot be used as given."""


class TrainingError(ClinicalTopicsError, RuntimeError):
    """A model could not be fitted on valid input."""
