"""Combine rows into documents: chunks into notes, and notes into encounters up to a cut-off."""
