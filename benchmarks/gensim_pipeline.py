"""A conventional baseline on one split: CountVectorizer, gensim's LDA and a logistic regression per label.

python benchmarks/gensim_pipeline.py COHORT [WORKERS [PASSES]]   0 workers selects gensim's serial model.
"""

import sys
from functools import partial

import numpy as np
from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel, LdaMulticore
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupShuffleSplit
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from clinical_topics.data import read_dataset


def main(cohort: str, worker_count: int = 0, pass_count: int = 10) -> None:
    dataset = read_dataset(cohort)
    splitter = GroupShuffleSplit(1, train_size=0.8, test_size=0.1, random_state=0)
    train, test = next(splitter.split(dataset.labels.values, groups=dataset.groups))
    vectorizer = CountVectorizer(stop_words="english", min_df=3, token_pattern=r"\b[a-z]\w+")  # No numbers.
    matrices = [vectorizer.fit_transform(dataset.texts[train]), vectorizer.transform(dataset.texts[test])]
    corpora = [list(Sparse2Corpus(matrix, documents_columns=False)) for matrix in matrices]

    fit_lda = partial(LdaMulticore, workers=worker_count) if worker_count else LdaModel
    with threadpool_limits(1):  # Its matrix products are small, so more BLAS threads only slow them.
        terms = dict(enumerate(vectorizer.get_feature_names_out()))
        lda = fit_lda(corpora[0], 128, terms, passes=pass_count, eval_every=None, random_state=0)
        topic_weights = [lda.inference(corpus)[0] for corpus in corpora]
    proportions = [weights / weights.sum(axis=1, keepdims=True) for weights in topic_weights]
    train_features, test_features = map(StandardScaler().fit(proportions[0]).transform, proportions)
    aucs = []
    for labels in dataset.labels.values.T:
        classifier = LogisticRegression(max_iter=1000).fit(train_features, labels[train])
        aucs.append(roc_auc_score(labels[test], classifier.decision_function(test_features)))
    print(f"{len(terms):,} words; macro AUC {np.mean(aucs):.3f}")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
