-- One row per diagnosis code in the database's dictionary, which omits retired codes that were billed.
SELECT
    9 AS icd_version,
    icd9_code AS code
FROM source.d_icd_diagnoses
