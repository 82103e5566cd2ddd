import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize, scale

from clinical_topics.errors import InputError
from clinical_topics.heads import logistic, logistic_solver
from clinical_topics.heads.logistic import MultiLabelLogisticRegression, compute_default_cs
from clinical_topics.heads.logistic_solver import Solver
from clinical_topics.metrics.auc import compute_auc

for_each_layout = pytest.mark.parametrize("layout", ["dense", "sparse"])


def generate_data(layout, row_count=600):
    """Return correlated dense or wide sparse features, and four labels of which 10% are unknown."""
    rng = np.random.default_rng(0)
    if layout == "dense":
        X = scale(
            rng.normal(size=(row_count, 8)) @ rng.normal(size=(8, 40)) + rng.normal(size=(row_count, 40))
        )
    else:
        X = normalize(sparse.csr_array(rng.poisson(5 / np.arange(1, 1001), size=(row_count, 1000))).sqrt())
    logits = 2 * scale(X @ rng.normal(size=(X.shape[1], 4))) - [0, 1, 2, 4]
    y = (rng.random(logits.shape) < expit(logits)).astype(np.float32)
    y[rng.random(y.shape) < 0.1] = np.nan
    return X.astype(np.float32), y


def compute_reference_logits(X, y, C, X_new):
    model = LogisticRegression(alpha=1 / C, solver="newton-cg", tol=1e-10, max_iter=1000)
    logits = []
    for column in y.T:
        rows = np.flatnonzero(~np.isnan(column))
        logits.append(model.fit(X[rows].astype(np.float64), column[rows]).decision_function(X_new))
    return np.column_stack(logits)


def fit_regression(X, y, Cs=None):
    return MultiLabelLogisticRegression(Cs).fit(X[:400], y[:400], validation=(X[400:], y[400:]))


@pytest.fixture(params=["diagonal", "low-rank"])
def preconditioner(request, monkeypatch):
    if request.param == "low-rank":
        monkeypatch.setattr(logistic_solver, "MIN_NONZERO_COUNT", 0)


@pytest.mark.usefixtures("preconditioner")
@for_each_layout
@pytest.mark.parametrize("grid_index", [0, 3, 6, 9])
def test_fit_at_each_c_matches_scikit_learn(layout, grid_index):
    X, y = generate_data(layout)
    C = compute_default_cs(X)[grid_index]
    logits = fit_regression(X, y, [C]).decision_function(X)
    expected = compute_reference_logits(X[:400], y[:400], C, X)
    assert ((logits - expected).std(axis=0) < 0.01 * expected.std(axis=0)).all()
    assert expit(logits).mean(axis=0) == pytest.approx(expit(expected).mean(axis=0), abs=1e-3)
    assert compute_auc(y, logits) == pytest.approx(compute_auc(y, expected), abs=1e-3)


@for_each_layout
def test_fit_with_grid_selects_c_with_best_validation_auc(layout):
    X, y = generate_data(layout)
    grid = compute_default_cs(X)[::3]
    aucs = [compute_auc(y[400:], compute_reference_logits(X[:400], y[:400], C, X[400:])).mean() for C in grid]
    assert grid[np.argmax(aucs)] == fit_regression(X, y, grid[::-1]).C_


def test_fit_with_scaled_or_shifted_features_gives_same_probabilities():
    X, y = generate_data("dense")
    expected = expit(fit_regression(X, y).decision_function(X))
    for features in X / 1000, X + 100:
        probabilities = expit(fit_regression(features, y).decision_function(features))
        assert probabilities == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(("validation_label", "expected_c"), [(1, 1.0), (0, 1e-4)])
def test_fit_with_undefined_validation_auc_selects_c_by_log_loss(validation_label, expected_c):
    X, y = generate_data("dense")
    top_rows = np.argsort(fit_regression(X, y).decision_function(X)[:, 0])[-20:]
    validation = X[top_rows], np.full((20, 1), validation_label)
    assert expected_c == MultiLabelLogisticRegression([1e-4, 1.0]).fit(X, y[:, :1], validation=validation).C_


@for_each_layout
def test_fit_with_single_class_label_predicts_constant_and_marks_it(layout):
    X, y = generate_data(layout)
    y[:400, 1:] = [0, 1, np.nan]
    model = fit_regression(X, y)
    assert model.fitted_.tolist() == [True, False, False, False]
    expected = np.tile([0, 1, 0.5], (600, 1))
    assert expit(model.decision_function(X))[:, 1:] == pytest.approx(expected, abs=0.002)
    assert not fit_regression(X, y[:, 1:]).fitted_.any()


@pytest.mark.usefixtures("preconditioner")
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
def test_fit_with_separable_or_constant_features_gives_finite_probabilities(container):
    y = np.array([[0], [0], [0], [1]])
    for X, expected_auc in [(np.eye(4), 1), (1000 * y, 1), (np.zeros((4, 3)), 0.5), (np.ones((4, 3)), 0.5)]:
        model = MultiLabelLogisticRegression().fit(container(X), y, validation=(X, y))
        probabilities = expit(model.decision_function(X))
        assert compute_auc(y, probabilities) == [expected_auc]
        assert probabilities.mean() == pytest.approx(0.25, abs=0.01)


def test_fit_when_repeated_is_identical_and_stores_only_arrays():
    X, y = generate_data("dense")
    model = fit_regression(X, y)
    refitted = clone(model).fit(X[:400], y[:400], validation=(X[400:], y[400:]))
    assert set(vars(model)) == {"Cs", "tolerance", "coef_", "intercept_", "C_", "fitted_"}
    np.testing.assert_array_equal(refitted.decision_function(X), model.decision_function(X))
    np.testing.assert_array_equal(model.decision_function(X[7:8]), model.decision_function(X)[7:8])


def test_fit_with_invalid_labels_features_or_cs_raises():
    X, y = generate_data("dense")
    with pytest.raises(InputError, match="1, 0 or NaN"):
        fit_regression(X, 2 * y)
    with pytest.raises(InputError, match="positive values"):
        fit_regression(X, y, [0])
    with pytest.raises(ValueError, match="NaN"):
        fit_regression(X * np.nan, y)


@pytest.mark.parametrize(("row_count", "best_c", "last_c"), [(4400, 2, 7), (600, 8, 8)])
def test_search_with_large_validation_set_stops_after_three_decreases(monkeypatch, row_count, best_c, last_c):
    X, y = generate_data("dense", row_count)
    aucs = [0.6, 0.8, 0.7, 0.799, 0.798, 0.797, 0.796, 0.9]
    solved_cs = []
    solve = Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda self, C, *args: solved_cs.append(C) or solve(self, C, *args))
    monkeypatch.setattr(logistic, "compute_auc", lambda *_: aucs[int(solved_cs[-1]) - 1])
    assert best_c == fit_regression(X, y, range(1, 9)).C_
    assert max(solved_cs) == last_c


def test_low_rank_preconditioner_with_correlated_words_needs_fewer_products(monkeypatch):
    rng = np.random.default_rng(0)
    topics = rng.gamma(0.3, np.geomspace(1, 0.1, 12), size=(20_000, 12))
    X = normalize(sparse.csr_array(rng.poisson(topics @ rng.gamma(0.2, size=(12, 400)))).sqrt())
    y = (rng.random((20_000, 3)) < expit(2 * scale(topics[:, :3]) - 2)).astype(np.float32)
    y[np.arange(20_000) % 100 != 1, 2] = np.nan  # No sampled row has this label.
    calls = []
    multiply = logistic_solver._multiply_matrix
    monkeypatch.setattr(logistic_solver, "_multiply_matrix", lambda *args: calls.append(1) or multiply(*args))

    def count_products(min_nonzero_count):
        monkeypatch.setattr(logistic_solver, "MIN_NONZERO_COUNT", min_nonzero_count)
        calls.clear()
        model = MultiLabelLogisticRegression([1]).fit(X, y, validation=(X[:100], y[:100]))
        return len(calls), model.decision_function(X)

    diagonal_count, expected = count_products(np.inf)
    low_rank_count, logits = count_products(0)
    assert low_rank_count < 0.6 * diagonal_count
    assert logits == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(4))
def test_fit_with_sex_specific_classes_gives_observed_rates(container, seed):
    rng = np.random.default_rng(seed)
    is_male = rng.random(3000) < 0.47
    is_sex_specific = rng.random(3000) < 0.38
    X = container(np.c_[is_male, ~is_male].astype(np.float32))
    y = np.c_[is_male & is_sex_specific, ~is_male & is_sex_specific, ~is_sex_specific]
    expected = np.where(is_male[:, None], y[is_male].mean(axis=0), y[~is_male].mean(axis=0))
    model = MultiLabelLogisticRegression().fit(X, y, validation=(X, y))
    assert expit(model.decision_function(X)) == pytest.approx(expected, abs=0.002)
