"""Base classes, tags and the registry. Importing this package or its registry imports nothing heavy."""
