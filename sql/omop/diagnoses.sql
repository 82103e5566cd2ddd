-- One row per ICD code of an admission. Unless omop.condition_types is set, an admission that has billing
-- records takes only those, and any other takes all types, such as encounter diagnoses and problem lists.
WITH typed_codes AS (
    SELECT
        *,
        list_contains(getvariable('preferred_types')::BIGINT[], coalesce(type_concept_id, 0)) AS is_preferred
    FROM versioned_codes
    WHERE icd_version IS NOT NULL
)

SELECT DISTINCT
    hadm_id,
    icd_version,
    code
FROM typed_codes
QUALIFY
    is_preferred
    OR (
        getvariable('condition_types') IS NULL
        AND NOT bool_or(is_preferred) OVER (PARTITION BY hadm_id, source_table)
    )
