-- One row per ICU stay. All were charted in MetaVision, and there are no ward ids.
SELECT
    stay_id,
    subject_id,
    hadm_id,
    first_careunit AS care_unit,
    'metavision' AS record_system,
    intime AS icu_entry,
    outtime AS icu_exit,
    first_careunit != last_careunit AS transferred
FROM source.icustays
