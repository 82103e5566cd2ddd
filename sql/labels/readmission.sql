-- One row per stay whose patient was readmitted at most `within_days` days after discharge.
SELECT
    screened_stays.stay_id,
    label_definitions.label
FROM screened_stays
CROSS JOIN label_definitions
WHERE
    screened_stays.excluded_by IS NULL
    AND screened_stays.next_admission <= screened_stays.discharge + to_days(getvariable('within_days'))
