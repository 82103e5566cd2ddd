"""Discrimination, calibration and error rates within subgroups of patients."""

from clinical_topics.report.phrases import join_names
from clinical_topics.report.section import Section
from clinical_topics.report.subgroup_tables import SubgroupTables
from clinical_topics.study import Results


def build_section(results: Results) -> Section | None:
    if not (subgroups := SubgroupTables.from_results(results, sites=False)):
        return None
    variables = subgroups.auc["trait"].unique(maintain_order=True).str.to_lowercase().to_list()
    methods = [
        f"AUC, calibration, sensitivity and specificity were also computed by {join_names(variables)}, "
        "without refitting, new thresholds or adjustment for multiplicity."
    ]
    if results.labels.height > 1:
        methods.append(
            "The subgroups of a variable were compared on the outcomes with enough events in each."
        )
    return Section(
        "Subgroups",
        f"By {join_names(variables)}",
        tables={
            "subgroups": subgroups.build_auc_table(subgroups.main_label),
            "subgroup_performance": subgroups.build_performance_table(subgroups.main_label),
        },
        plots={"subgroups": subgroups.build_plot()},
        outcome_content=subgroups.build_outcome_tables(),
        outcome_template="tables.html",
        methods=methods,
    )
