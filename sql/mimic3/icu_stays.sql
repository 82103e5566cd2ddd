-- One row per ICU stay.
SELECT
    icustay_id AS stay_id,
    subject_id,
    hadm_id,
    first_careunit AS care_unit,
    dbsource AS record_system,
    intime AS icu_entry,
    outtime AS icu_exit,
    first_wardid != last_wardid OR first_careunit != last_careunit AS transferred
FROM source.icustays
