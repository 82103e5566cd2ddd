"""The leakage audit: checks for patients, text or labels that leak from the test set or the future."""
