"""The hierarchical deep document model (HDDM).

model.py has the estimator, network.py the inference network, training.py the loss and the updates, and
warm_start.py the initial topics. guided.py, label_model.py and label_topics.py add a level of label topics.
"""
