"""Explain predictions by the sentences, terms and topics of a document."""
