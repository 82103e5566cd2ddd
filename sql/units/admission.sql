-- The view `stays` of a task with stays.unit = "admission": one row per admission, with its first ICU stay.
-- The care unit is omitted, because having one would leak a later ICU stay.
WITH first_icu_stays AS (
    SELECT DISTINCT ON (hadm_id)
        hadm_id,
        icu_entry,
        icu_exit
    FROM icu_stays
    ORDER BY hadm_id, icu_entry, stay_id
)

SELECT
    admissions.hadm_id AS stay_id,
    admissions.subject_id,
    admissions.hadm_id,
    NULL::VARCHAR AS care_unit,
    NULL::VARCHAR AS record_system,
    first_icu_stays.icu_entry,
    first_icu_stays.icu_exit,
    FALSE AS transferred,
    admissions.admission AS start_time,
    admissions.discharge AS end_time,
    NULL::TIMESTAMP AS cohort_entry,
    FALSE AS is_later_entry
FROM admissions
LEFT JOIN first_icu_stays ON admissions.hadm_id = first_icu_stays.hadm_id
