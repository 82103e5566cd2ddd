"""Topic models that cluster document vectors: BERTopic, BERTopic-RNet and LDA-RNet."""
