"""Convert `Tokens` back to words."""

from itertools import pairwise


def decode_tokens(tokens):
    """Return each document as a list of its terms."""
    words = [tokens.terms[index] for index in tokens.ids]
    return [words[start:stop] for start, stop in pairwise(tokens.offsets)]
