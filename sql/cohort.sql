-- One row per stay that no rule excludes. No two share an admission.
SELECT * EXCLUDE (excluded_by, transferred, is_later_entry, next_admission)
FROM screened_stays
WHERE excluded_by IS NULL
