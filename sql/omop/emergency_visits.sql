-- One row per emergency visit that led to an admission: one that began within four hours of the visit's end.
SELECT DISTINCT ON (emergency.visit_occurrence_id)
    emergency.visit_occurrence_id,
    emergency.person_id,
    emergency.start_time,
    inpatient.visit_occurrence_id AS hadm_id
FROM visits AS emergency
INNER JOIN inpatient_visits AS inpatient ON emergency.person_id = inpatient.person_id
WHERE
    list_contains(getvariable('emergency_concepts')::BIGINT[], emergency.visit_concept_id)
    AND emergency.visit_occurrence_id NOT IN (SELECT other.visit_occurrence_id FROM inpatient_visits AS other)
    AND inpatient.start_time BETWEEN emergency.start_time::DATE
    AND coalesce(emergency.end_time, emergency.start_time) + INTERVAL 4 HOUR
    AND (inpatient.end_time IS NULL OR emergency.start_time < inpatient.end_time)
ORDER BY emergency.visit_occurrence_id, abs(epoch(inpatient.start_time - emergency.end_time)), hadm_id
