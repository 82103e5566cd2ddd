"""A context-free grammar whose templates are expanded for thousands of texts in one vectorized pass.

In a template, `{rule}` is one of a rule's alternatives, `{Rule}` is the same capitalized, and `{rule*3}` is
three samples. `{red|green}` is an inline choice, and `{60-110}` or `{0.5-2.0}` is an inline numeric range.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_TOKEN_PATTERN = re.compile(r"\{([^{}*]+)(?:\*(\d+))?\}|(\{?[^{]+|\{)")  # A slot, or else literal text.
_RANGE_PATTERN = re.compile(r"(\d+(\.\d)?)-([\d.]+)")


class Grammar:
    """Rules compiled to arrays. A template is a sequence of symbols: a literal's index, or ~index of a rule.

    A rule in `words` favours its first alternatives. A rule in `sentences` is sampled uniformly, and a
    sentence that one text samples twice at the same depth appears once. Each text supplies its own string
    for each of `variables`, and its own candidate rules for each of `dynamic_rules`.
    """

    def __init__(
        self,
        words: Mapping[str, Sequence[str]],
        sentences: Mapping[str, Sequence[str]],
        variables: Sequence[str],
        dynamic_rules: Sequence[str],
    ) -> None:
        self._variables = list(variables)
        self._literals = [""] * len(variables)  # The first literals are placeholders for the variables.
        self._rules = {**words, **sentences, **dict.fromkeys(dynamic_rules, ("",))}
        self._rule_names = list(self._rules)
        self.rule_indices = {name: index for index, name in enumerate(self._rule_names)}
        # Parsing appends inline rules to _rule_names, so this loop compiles those too.
        templates = [self._parse_template(text) for name in self._rule_names for text in self._rules[name]]

        self._template_counts = np.array([len(self._rules[name]) for name in self._rule_names])
        self._first_template = np.cumsum(self._template_counts) - self._template_counts
        self._is_word = np.array([name.lower() in words for name in self._rule_names])
        self._is_sentence = np.array([name in sentences for name in self._rule_names])
        self._symbol_counts = np.array([len(symbols) for symbols in templates])
        self._first_symbol = np.cumsum(self._symbol_counts) - self._symbol_counts
        self._symbols = np.fromiter(chain.from_iterable(templates), np.int64)
        self._literal_array = pa.array(self._literals)

    def _parse_template(self, template: str) -> list[int]:
        symbols = []
        for slot, repeat_count, literal in _TOKEN_PATTERN.findall(template):
            if literal:
                symbols.append(len(self._literals))
                self._literals.append(literal)
            else:
                symbols += [self._resolve_slot(slot)] * int(repeat_count or 1)
        return symbols

    def _resolve_slot(self, name: str) -> int:
        if name in self._variables:
            return self._variables.index(name)
        if name not in self.rule_indices:
            self._rules[name] = self._list_inline_alternatives(name)
            self.rule_indices[name] = len(self._rule_names)
            self._rule_names.append(name)
        return ~self.rule_indices[name]

    def _list_inline_alternatives(self, name: str) -> list[str]:
        if "|" in name:
            return name.split("|")
        if bounds := _RANGE_PATTERN.fullmatch(name):
            decimals = 1 if bounds[2] else 0
            lower, upper = (round(float(bounds[group]) * 10**decimals) for group in (1, 3))
            return [f"{number / 10**decimals:.{decimals}f}" for number in range(lower, upper + 1)]
        return [text[0].upper() + text[1:] for text in self._rules[name[0].lower() + name[1:]]]

    def expand_rules(
        self,
        start_rules: np.ndarray,
        variables: Mapping[str, pa.Array],
        dynamic_rules: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> pa.Array:
        """Generate one text per start rule. `variables` and `dynamic_rules` have one row per text."""
        strings = pa.concat_arrays([self._literal_array, *(variables[name] for name in self._variables)])
        indices = np.arange(len(start_rules))
        return self._expand_level(start_rules.copy(), indices, len(indices), strings, dynamic_rules, rng)

    def _expand_level(
        self,
        rules: np.ndarray,
        text_indices: np.ndarray,
        text_count: int,
        strings: pa.Array,
        dynamic_rules: Mapping[str, np.ndarray],
        rng: np.random.Generator,
    ) -> pa.Array:
        """Recursively expand each of `rules`, which belongs to the corresponding one of `text_indices`."""
        for name, candidates in dynamic_rules.items():
            slots = np.flatnonzero(rules == self.rule_indices[name])
            rules[slots] = candidates[text_indices[slots], rng.integers(candidates.shape[1], size=len(slots))]
        templates, symbol_counts = self._sample_templates(rules, text_indices, rng)
        offsets = np.concatenate([[0], np.cumsum(symbol_counts)])
        shifts = np.repeat(self._first_symbol[templates] - offsets[:-1], symbol_counts)
        symbols = self._symbols[shifts + np.arange(offsets[-1])]
        text_indices = np.repeat(text_indices, symbol_counts)

        slots = np.flatnonzero((symbols >= 0) & (symbols < len(self._variables)))
        symbols[slots] = len(self._literal_array) + symbols[slots] * text_count + text_indices[slots]
        if len(nested := np.flatnonzero(symbols < 0)):
            expansions = self._expand_level(
                ~symbols[nested], text_indices[nested], text_count, strings, dynamic_rules, rng
            )
            symbols[nested] = len(strings) + np.arange(len(nested))
            strings = pa.concat_arrays([strings, expansions])
        return pc.binary_join(pa.ListArray.from_arrays(offsets, strings.take(symbols)), "")

    def _sample_templates(
        self, rules: np.ndarray, text_indices: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample a template per rule, and return each with its symbol count: 0 for a repeated sentence."""
        quantiles = rng.random(len(rules))
        quantiles *= np.where(self._is_word[rules], quantiles, 1)
        templates = self._first_template[rules] + (quantiles * self._template_counts[rules]).astype(np.int64)
        sentences = np.flatnonzero(self._is_sentence[rules])
        keys = text_indices[sentences] * len(self._symbol_counts) + templates[sentences]
        _, first_occurrences = np.unique(keys, return_index=True)
        symbol_counts = self._symbol_counts[templates]
        symbol_counts[np.delete(sentences, first_occurrences)] = 0
        return templates, symbol_counts
