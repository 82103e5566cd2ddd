-- One row per hospital admission, including observation stays. Same-day surgery counts as elective.
SELECT
    hadm_id,
    subject_id,
    race AS ethnicity,
    insurance,
    edregtime AS emergency_registration,
    admittime AS admission,
    dischtime AS discharge,
    deathtime AS death,
    hospital_expire_flag = 1 OR deathtime IS NOT NULL AS died,
    upper(admission_type) IN ('ELECTIVE', 'SURGICAL SAME DAY ADMISSION') AS is_elective
FROM source.admissions
