"""The methods text and each model's settings."""

from clinical_topics.report.section import Section
from clinical_topics.report.settings import format_setting, get_model_settings, redact_grid_choices
from clinical_topics.report.table import Table, build_text_table
from clinical_topics.study import Results


def build_section(results: Results) -> Section:
    rows = [
        (model, name, format_setting(value))
        for model, settings in get_model_settings(results.study).items()
        for name, value in settings.items()
    ]
    tables = {"settings": Table(build_text_table(["model", "setting", "value"], rows))}
    if results.grid_choices.height:
        tables["grid_choices"] = Table(redact_grid_choices(results.grid_choices))
    return Section("Methods", "Text for a paper, and every setting", tables=tables, template="methods.html")
