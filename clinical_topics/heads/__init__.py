"""Heads, which map features to logits, and the calibration of those logits."""
