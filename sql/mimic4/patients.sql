-- One row per patient. There are no birth dates, and an anchor age over 89 is stored as 91.
-- A patient whose first admission may have been in 2012 or earlier may also be in MIMIC-III.
WITH first_admissions AS (
    SELECT
        subject_id,
        year(min(admittime)) AS shifted_year
    FROM source.admissions
    GROUP BY subject_id
)

SELECT
    patients.subject_id,
    patients.gender AS sex,
    NULL::TIMESTAMP AS birth_time,
    patients.dod::DATE AS death_date,
    patients.anchor_year - patients.anchor_age AS birth_year,
    coalesce(
        left(patients.anchor_year_group, 4)::INTEGER
        + least(first_admissions.shifted_year - patients.anchor_year, 0) <= 2012,
        TRUE
    ) AS mimic_overlap
FROM source.patients
LEFT JOIN first_admissions ON patients.subject_id = first_admissions.subject_id
