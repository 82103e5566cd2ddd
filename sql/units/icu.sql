-- The view `stays` of a task with stays.unit = "icu": one row per ICU stay.
SELECT
    *,
    icu_entry AS start_time,
    icu_exit AS end_time,
    NULL::TIMESTAMP AS cohort_entry,
    FALSE AS is_later_entry
FROM icu_stays
