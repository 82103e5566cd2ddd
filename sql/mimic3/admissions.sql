-- One row per hospital admission. MIMIC-III contains only those that involved intensive care.
SELECT
    hadm_id,
    subject_id,
    ethnicity,
    insurance,
    edregtime AS emergency_registration,
    admittime AS admission,
    dischtime AS discharge,
    deathtime AS death,
    hospital_expire_flag = 1 OR deathtime IS NOT NULL AS died,
    upper(admission_type) = 'ELECTIVE' AS is_elective
FROM source.admissions
