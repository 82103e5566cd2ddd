-- One row per patient. MIMIC-III shifts the birth date of a patient over 89 by 300 years.
-- A patient may also be in MIMIC-IV unless all stays were charted in CareVue, which ended in 2008.
WITH record_systems AS (
    SELECT
        subject_id,
        bool_and(coalesce(dbsource, '') ILIKE '%carevue') AS is_carevue_only
    FROM source.icustays
    GROUP BY subject_id
)

SELECT
    patients.subject_id,
    patients.gender AS sex,
    patients.dob AS birth_time,
    patients.dod::DATE AS death_date,
    year(patients.dob) AS birth_year,
    coalesce(NOT record_systems.is_carevue_only, TRUE) AS mimic_overlap
FROM source.patients
LEFT JOIN record_systems ON patients.subject_id = record_systems.subject_id
