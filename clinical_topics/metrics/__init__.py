"""Classification metrics, topic coherence, confidence intervals and paired tests."""

MACRO = "macro"  # The reserved label name of the macro-average.
