-- One row per visit detail. Its concept, its care site or that site's concept can place it in an ICU.
SELECT
    visit_detail.visit_detail_id AS detail_id,
    visit_detail.visit_occurrence_id,
    visit_detail.person_id,
    visit_detail.visit_detail_concept_id AS concept_id,
    visit_detail.care_site_id,
    care_site.care_site_name,
    coalesce(visit_detail.visit_detail_start_datetime, visit_detail.visit_detail_start_date) AS start_time,
    coalesce(visit_detail.visit_detail_end_datetime, visit_detail.visit_detail_end_date) AS end_time,
    list_has_any(
        getvariable('icu_concepts')::BIGINT[],
        [visit_detail.visit_detail_concept_id, care_site.place_of_service_concept_id]
    )
    OR list_has_any(getvariable('icu_care_sites')::BIGINT[], [visit_detail.care_site_id]) AS is_icu
FROM source.visit_detail
LEFT JOIN source.care_site ON visit_detail.care_site_id = care_site.care_site_id
