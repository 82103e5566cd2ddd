-- One row per person. Without a birth month, age is computed from the birth year, as in MIMIC-IV.
-- A birth_datetime on 1 January without a birth month is only a placeholder for the year.
WITH deaths AS (
    SELECT
        person_id,
        min(coalesce(death_datetime, death_date)) AS death_time
    FROM source.death
    GROUP BY person_id
)

SELECT
    person.person_id AS subject_id,
    person.year_of_birth AS birth_year,
    deaths.death_time,
    deaths.death_time::DATE AS death_date,
    NULL::BOOLEAN AS mimic_overlap,
    CASE person.gender_concept_id WHEN 8507 THEN 'M' WHEN 8532 THEN 'F' END AS sex,
    coalesce(
        CASE
            WHEN person.month_of_birth IS NOT NULL OR dayofyear(person.birth_datetime) > 1
                THEN person.birth_datetime
        END,
        try(make_timestamp(
            person.year_of_birth, person.month_of_birth, coalesce(person.day_of_birth, 15), 0, 0, 0
        ))
    ) AS birth_time,
    CASE
        WHEN person.ethnicity_concept_id = 38003563 THEN 'HISPANIC OR LATINO'
        WHEN person.race_concept_id = 8527 THEN 'WHITE'
        WHEN person.race_concept_id = 8516 THEN 'BLACK/AFRICAN AMERICAN'
        WHEN person.race_concept_id = 8515 THEN 'ASIAN'
        ELSE person.race_source_value
    END AS ethnicity
FROM source.person
LEFT JOIN deaths ON person.person_id = deaths.person_id
