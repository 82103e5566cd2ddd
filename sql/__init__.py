"""The SQL that builds cohorts, one concept per file."""
