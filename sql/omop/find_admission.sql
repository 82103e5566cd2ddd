-- The macro find_admission(periods, event_date, event_time): the latest of a person's `admission_periods`
-- that contains event_time or, if that is null, any part of event_date.
SELECT list_filter(
    periods,
    LAMBDA period: event_date < period['end_time']
    AND coalesce(event_time >= period['start_time'], event_date >= period['start_time']::DATE)
)[1].hadm_id
