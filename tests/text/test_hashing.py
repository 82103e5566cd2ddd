from clinical_topics.text.hashing import hash_ids


def test_hash_ids_spellings_of_one_id_give_pinned_value():
    assert set(hash_ids([1007, 1007.0, "001007", " 1,007 ", "1007,00"]).tolist()) == {17718801758123690796}
    assert len(set(hash_ids([1007, 10070, "1007.5", "A1007"]).tolist())) == 4
