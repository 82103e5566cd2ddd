"""The built-in cohort definitions, one TOML file per task."""
