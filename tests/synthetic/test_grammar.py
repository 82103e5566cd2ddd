import numpy as np
import pyarrow as pa

from clinical_topics.synthetic.grammar import Grammar


def expand_template(template, words=None, sentences=None, text_count=200):
    grammar = Grammar({"start": [template], **(words or {})}, sentences or {}, variables=[], dynamic_rules=[])
    return grammar.expand_rules(np.zeros(text_count, int), {}, {}, np.random.default_rng(0)).to_pylist()


def test_range_includes_both_bounds():
    assert set(expand_template("{9-11}")) == {"9", "10", "11"}
    assert set(expand_template("{0.9-1.1} L")) == {"0.9 L", "1.0 L", "1.1 L"}


def test_rules_nest_repeat_and_capitalize():
    words = {"drug": ["heparin {IV|SC}"], "dot": ["."]}
    assert set(expand_template("{Drug}{dot*3}", words)) == {"Heparin IV...", "Heparin SC..."}


def test_repeated_sentence_appears_once_per_text():
    assert set(expand_template("{sentence*40}", sentences={"sentence": ["a", "b"]})) == {"ab", "ba"}


def test_variables_and_dynamic_rules_apply_per_text():
    words = {"start": ["{who} has {problem}"], "who": ["a {sex}"], "flu": ["flu"], "gout": ["gout"]}
    grammar = Grammar(words, {}, variables=["sex"], dynamic_rules=["problem"])
    variables = {"sex": pa.array(["woman", "man"])}
    dynamic_rules = {"problem": np.array([[grammar.rule_indices["gout"]], [grammar.rule_indices["flu"]]])}
    texts = grammar.expand_rules(np.zeros(2, int), variables, dynamic_rules, np.random.default_rng(0))
    assert texts.to_pylist() == ["a woman has gout", "a man has flu"]
