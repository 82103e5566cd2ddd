-- One row per admission. It ended in death if its discharge concept says so, or the death is dated within it.
-- Another discharge concept overrides a death after the discharge time, and one that is dated to the last day
-- of a month without a time, which is how an unknown day is written.
WITH registrations AS (
    SELECT
        hadm_id,
        min(start_time) AS start_time
    FROM emergency_visits
    GROUP BY hadm_id
),

outcomes AS (
    SELECT
        visit.*,
        patients.ethnicity,
        patients.death_time,
        patients.death_date BETWEEN visit.start_time::DATE AND visit.end_time::DATE AS is_death_in_visit,
        (patients.death_time > visit.end_time AND visit.end_time != visit.end_time::DATE)
        OR patients.death_time = last_day(patients.death_date) AS may_have_died_later,
        list_contains(getvariable('death_concepts')::BIGINT[], visit.discharged_to_concept_id) OR coalesce(
            is_death_in_visit AND NOT (may_have_died_later AND visit.discharged_to_concept_id != 0), FALSE
        ) AS died
    FROM inpatient_visits AS visit
    LEFT JOIN patients ON visit.person_id = patients.subject_id
)

SELECT
    outcomes.visit_occurrence_id AS hadm_id,
    outcomes.person_id AS subject_id,
    outcomes.ethnicity,
    NULL::VARCHAR AS insurance,
    registrations.start_time AS emergency_registration,
    outcomes.start_time AS admission,
    outcomes.end_time AS discharge,
    CASE WHEN outcomes.died THEN least(outcomes.death_time, outcomes.end_time) END AS death,
    outcomes.died,
    outcomes.is_elective
FROM outcomes
LEFT JOIN registrations ON outcomes.visit_occurrence_id = registrations.hadm_id
