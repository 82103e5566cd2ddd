-- stays.parquet: one row per stay of the cohort, with or without notes.
-- Exit and discharge times would leak outcomes, so they are omitted. So is an admission's later ICU entry.
WITH label_lists AS (
    SELECT
        stay_id,
        list(label ORDER BY label) AS labels
    FROM stay_labels
    GROUP BY stay_id
),

note_counts AS (
    SELECT
        stay_id,
        count(*) AS n_notes
    FROM deduplicated_notes
    GROUP BY stay_id
)

SELECT
    cohort.stay_id,
    cohort.subject_id,
    cohort.hadm_id,
    CASE WHEN cohort.age > 89 THEN 90 ELSE cohort.age END AS age,
    cohort.sex,
    cohort.ethnicity,
    cohort.insurance,
    cohort.care_unit,
    cohort.record_system,
    cohort.mimic_overlap,
    cohort.admission AS admitted_at,
    CASE WHEN getvariable('unit') = 'icu' OR cohort.icu_entry <= cohort.closes THEN cohort.icu_entry END
        AS icu_entered_at,
    cohort.closes AS cutoff,
    coalesce(label_lists.labels, []) AS labels,
    coalesce(note_counts.n_notes, 0) AS n_notes
FROM cohort
LEFT JOIN label_lists ON cohort.stay_id = label_lists.stay_id
LEFT JOIN note_counts ON cohort.stay_id = note_counts.stay_id
ORDER BY cohort.stay_id
