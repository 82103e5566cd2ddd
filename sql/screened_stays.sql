-- One row per stay, with its note window and the first of the task's rules that excludes it.
-- Order matters: an admission's stays are counted after those with a transfer are excluded.
-- The next admission can be any admission, with or without an ICU stay.
-- Age is elapsed time in 365-day years or, without a birth date, the difference of calendar years.
WITH next_admissions AS (
    SELECT
        earlier.hadm_id,
        min(later.admission) AS next_admission
    FROM admissions AS earlier
    INNER JOIN admissions AS later ON earlier.subject_id = later.subject_id
    WHERE
        later.hadm_id != earlier.hadm_id
        AND later.admission >= earlier.admission
        AND (getvariable('count_elective') OR NOT later.is_elective)
    GROUP BY earlier.hadm_id
),

stay_admissions AS (
    SELECT
        stays.*,
        patients.sex,
        patients.death_date,
        patients.mimic_overlap,
        admissions.* EXCLUDE (hadm_id, subject_id),  -- noqa: RF02
        next_admissions.next_admission,
        coalesce(
            epoch(stays.start_time - patients.birth_time) / (365 * 86400),
            year(admissions.admission) - patients.birth_year
        ) AS age,
        epoch(stays.end_time - stays.start_time) / 86400 AS length_days,
        count_if(NOT stays.transferred) OVER (PARTITION BY stays.hadm_id) AS stays_in_admission,
        MAP {
            'arrival': least(admissions.emergency_registration, admissions.admission),
            'admission': admissions.admission,
            'icu_entry': stays.icu_entry,
            'cohort_entry': stays.cohort_entry,
            'discharge': admissions.discharge
        } AS anchors
    FROM stays
    LEFT JOIN patients ON stays.subject_id = patients.subject_id
    LEFT JOIN admissions ON stays.hadm_id = admissions.hadm_id
    LEFT JOIN next_admissions ON stays.hadm_id = next_admissions.hadm_id
),

stay_violations AS (
    SELECT
        * EXCLUDE (anchors, stays_in_admission),
        anchors[getvariable('opens_at')] + to_seconds(getvariable('opens_hours') * 3600) AS opens,
        anchors[getvariable('closes_after')] + to_seconds(getvariable('closes_hours') * 3600) AS closes,
        MAP {
            'transfer': transferred,
            'multiple_stays': stays_in_admission > 1,
            'outside_admission': hadm_id IS NULL,
            'later_entry': is_later_entry,
            'age_limit': age < getvariable('min_age_years') OR floor(age) > getvariable('max_age_years'),
            'ongoing': discharge IS NULL,
            'no_exit': end_time IS NULL,
            'exit_before_entry': length_days < 0,
            'too_short': length_days < getvariable('min_length_days'),
            'ended_by_cutoff': end_time < closes,
            'no_discharge': discharge IS NULL,
            'died_by_cutoff': died AND coalesce(death, discharge) <= closes,
            'left_hospital': discharge IS NULL OR discharge <= closes,
            'outside_icu': icu_entry > closes OR icu_exit IS NULL OR icu_exit <= closes,
            'died_in_hospital': died,
            'readmitted_by_cutoff': next_admission <= closes,
            'short_follow_up': discharge + to_days(getvariable('within_days')) > getvariable('records_end')
        } AS violations
    FROM stay_admissions
)

SELECT
    * EXCLUDE (violations),
    list_filter(getvariable('rules'), LAMBDA rule: violations[rule])[1] AS excluded_by
FROM stay_violations
