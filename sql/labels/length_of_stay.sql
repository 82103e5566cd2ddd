-- One row per stay, with the class of its total length. A class includes its lower edge.
SELECT
    cohort.stay_id,
    arg_max(label_definitions.label, label_definitions.from_days) AS label
FROM cohort
INNER JOIN label_definitions ON cohort.length_days >= label_definitions.from_days
GROUP BY cohort.stay_id
