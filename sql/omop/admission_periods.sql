-- One row per person with admissions, for rows that have no visit id: the admissions' periods, latest first.
-- A period lasts from arrival to the end of the day of discharge.
SELECT
    subject_id AS person_id,
    list(
        struct_pack(
            hadm_id,
            start_time := least(emergency_registration, admission),
            end_time := coalesce(discharge::DATE + INTERVAL 1 DAY, 'infinity'::TIMESTAMP)
        )
        ORDER BY admission DESC, hadm_id ASC
    ) AS periods
FROM admissions
GROUP BY subject_id
