-- One row per diagnosis code in the database's dictionary.
SELECT
    icd_version,
    icd_code AS code
FROM source.d_icd_diagnoses
