-- One row per note in the database. An [all_notes] task has no stays, so only the content rules apply.
SELECT
    * REPLACE (CASE WHEN excluded_by IS NULL THEN text END AS text),
    NULL::BIGINT AS stay_id
FROM prescreened_notes
