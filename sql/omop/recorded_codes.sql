-- One row per admission and recorded code. CONCEPT gives the code and its ICD version, if it has the source
-- concept. Otherwise the source value is the code, and its version is null. Status codes such as Z95.1 are in
-- OBSERVATION. A row without a visit id belongs to the person's admission on its date.
WITH events AS (
    SELECT
        'condition' AS source_table,
        person_id,
        visit_occurrence_id,
        condition_start_date AS event_date,
        condition_type_concept_id AS type_concept_id,
        condition_source_concept_id AS source_concept_id,
        condition_source_value AS source_value
    FROM source.condition_occurrence
    UNION ALL
    SELECT
        'observation' AS source_table,
        person_id,
        visit_occurrence_id,
        observation_date AS event_date,
        observation_type_concept_id AS type_concept_id,
        observation_source_concept_id AS source_concept_id,
        observation_source_value AS source_value
    FROM source.observation
),

coded_events AS (
    SELECT
        events.source_table,
        events.person_id,
        events.type_concept_id,
        coalesce(
            find_admission(person.periods, events.event_date, NULL::TIMESTAMP), events.visit_occurrence_id
        ) AS hadm_id,
        coalesce(icd_concepts.code, events.source_value) AS code,
        icd_concepts.icd_version
    FROM events
    LEFT JOIN icd_concepts ON events.source_concept_id = icd_concepts.concept_id
    LEFT JOIN admission_periods AS person
        ON CASE WHEN coalesce(events.visit_occurrence_id, 0) = 0 THEN events.person_id END = person.person_id
)

SELECT DISTINCT
    coded_events.hadm_id,
    coded_events.source_table,
    coded_events.type_concept_id,
    coded_events.code,
    coded_events.icd_version
FROM coded_events
INNER JOIN admissions
    ON coded_events.hadm_id = admissions.hadm_id AND coded_events.person_id = admissions.subject_id
