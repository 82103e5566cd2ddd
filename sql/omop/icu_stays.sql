-- One row per ICU stay: an admission's ICU periods that are at most omop.icu_gap_minutes apart.
-- The stay has the id and the care unit of its first period.
WITH periods AS (
    SELECT
        icu_periods.*,
        coalesce('Care site ' || icu_periods.care_site_id, 'Concept ' || icu_periods.concept_id) AS site_name,
        row_number() OVER preceding_periods AS period_number,
        max(coalesce(icu_periods.end_time, icu_periods.start_time)) OVER preceding_periods AS previous_end
    FROM icu_periods
    INNER JOIN admissions
        ON
            icu_periods.visit_occurrence_id = admissions.hadm_id
            AND icu_periods.person_id = admissions.subject_id
    WINDOW preceding_periods AS (
        PARTITION BY icu_periods.visit_occurrence_id
        ORDER BY icu_periods.start_time, icu_periods.end_time, icu_periods.detail_id
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
),

numbered_periods AS (
    SELECT
        *,
        count_if(coalesce(epoch(start_time - previous_end) > getvariable('icu_gap_minutes') * 60, TRUE))
            OVER (PARTITION BY visit_occurrence_id ORDER BY period_number) AS stay_number
    FROM periods
)

SELECT
    arg_min(detail_id, period_number) AS stay_id,
    person_id AS subject_id,
    visit_occurrence_id AS hadm_id,
    arg_min(coalesce(care_site_name, site_name), period_number) AS care_unit,
    NULL::VARCHAR AS record_system,
    min(start_time) AS icu_entry,
    CASE WHEN arg_max(end_time IS NOT NULL, period_number) THEN max(end_time) END AS icu_exit,
    coalesce(arg_min(site_name, period_number) != arg_max(site_name, period_number), FALSE) AS transferred
FROM numbered_periods
GROUP BY person_id, visit_occurrence_id, stay_number
