import numpy as np
import pytest
from scipy import sparse

from clinical_topics.sparse_product import SparseOperator

RNG = np.random.default_rng(0)
MATRIX = sparse.random_array((1500, 700), density=0.15, format="csr", dtype=np.float32, rng=RNG)
MATRIX = sparse.vstack([MATRIX, sparse.csr_array((2, 700), dtype=np.float32)], format="csr")


@pytest.mark.parametrize("column_count", [0, 1, 2, 25, 32, 33, 70])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_operator_products_equal_dense_products(column_count, dtype):
    operator = SparseOperator(MATRIX)
    for left, dense in (operator, MATRIX.toarray()), (operator.T, MATRIX.toarray().T):
        columns = RNG.standard_normal((dense.shape[1], column_count), dtype)
        assert (left @ columns).dtype == dtype
        np.testing.assert_allclose(left @ columns, dense @ columns, atol=1e-4)
        np.testing.assert_allclose(columns.T.copy() @ left.T, columns.T @ dense.T, atol=1e-4)


def test_sparse_operator_int64_indices_give_equal_product():
    matrix = MATRIX.copy()
    matrix.indices = matrix.indices.astype(np.int64)
    matrix.indptr = matrix.indptr.astype(np.int64)
    columns = RNG.standard_normal((700, 5), np.float32)
    np.testing.assert_array_equal(SparseOperator(matrix) @ columns, SparseOperator(MATRIX) @ columns)


def test_sparse_operator_mismatched_shape_raises():
    with pytest.raises(ValueError, match="mismatch"):
        SparseOperator(MATRIX) @ np.ones((699, 5), np.float32)
