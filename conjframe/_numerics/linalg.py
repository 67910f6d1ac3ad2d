"""Batched linear algebra on small matrices, one per row. The last axis indexes the rows."""

import numpy as np
from numpy.typing import NDArray

from conjframe._core.arrays import Array, Mask, is_uniform
from conjframe._runtime.blocks import split_rows

#: A matrix is treated as singular if 1 - R^2 of any variable on the others is below this value.
#: Results at the threshold have about five significant digits.
_SINGULARITY_THRESHOLD = 1e-11
_ROUNDING_TOLERANCE = 1e-9
#: Number of rows whose temporaries fit in the CPU cache.
_BLOCK_SIZE = 4096


def is_finite(*vectors: Array) -> Mask:
    """Return the mask of rows in which every entry of every vector is finite."""
    return np.asarray(np.all([np.isfinite(vector).all(axis=0) for vector in vectors], axis=0))


def dot(u: Array, v: Array) -> Array:
    return np.asarray(np.einsum("i...,i...->...", u, v))


def outer[T: (np.float64, np.bool_)](vector: NDArray[T]) -> NDArray[T]:
    return np.asarray(vector[:, None] * vector)


def matvec(matrix: Array, vector: Array) -> Array:
    return np.asarray(np.einsum("ij...,j...->i...", matrix, vector))


def matmul(left: Array, right: Array) -> Array:
    return np.asarray(np.einsum("ij...,jk...->ik...", left, right))


def transpose(matrix: Array) -> Array:
    return matrix.swapaxes(0, 1)


def compute_gram(root: Array) -> Array:
    if is_uniform(root):
        return np.broadcast_to(compute_gram(root[..., :1]), root.shape)
    return matmul(transpose(root), root)


def diagonal(matrix: Array) -> Array:
    return np.asarray(np.einsum("ii...->i...", matrix))


def compute_quadratic_form(matrix: Array, vector: Array) -> Array:
    return dot(vector, matvec(matrix, vector))


def cholesky(matrix: Array) -> Array:
    """Return the lower triangular L with L L' = `matrix`."""
    lower = np.zeros(matrix.shape)
    for j in range(len(matrix)):
        column = matrix[j:, j] - matvec(lower[j:, :j], lower[j, :j])
        lower[j:, j] = column / np.sqrt(column[0])
    return lower


def invert_lower_triangle(lower: Array) -> Array:
    inverse = np.zeros(lower.shape)
    for i in range(len(lower)):
        inverse[i, i] = 1 / lower[i, i]
        inverse[i, :i] = -inverse[i, i] * dot(inverse[:i, :i], lower[i, :i, None])
    return inverse


def invert_cholesky(matrix: Array) -> Array:
    """Return the lower triangular W with W' W = inverse(`matrix`); NaN unless positive definite.

    Definiteness is tested on the variance inflation factors, which are invariant to the units and
    the order of the variables.
    """
    if is_uniform(matrix):
        return np.broadcast_to(invert_cholesky(matrix[..., :1]), matrix.shape)
    if (row_count := matrix.shape[-1]) > _BLOCK_SIZE:
        root = np.empty(matrix.shape)
        for block in split_rows(row_count, _BLOCK_SIZE):
            root[..., block] = invert_cholesky(matrix[..., block])
        return root
    root = invert_lower_triangle(cholesky(matrix))
    definite = (diagonal(matrix) * dot(root, root) < 1 / _SINGULARITY_THRESHOLD).all(axis=0)
    root[..., ~definite] = np.nan
    return root


def invert_matrix(matrix: Array) -> Array:
    return compute_gram(invert_cholesky(matrix))


def solve_system(root: Array, vector: Array) -> Array:
    """Return inverse(matrix) @ `vector`, where `root` is `invert_cholesky(matrix)`."""
    return matvec(transpose(root), matvec(root, vector))


def compute_log_determinant(root: Array) -> Array:
    """Return log det(matrix), where `root` is `invert_cholesky(matrix)`."""
    return np.asarray(-2 * np.log(diagonal(root)).sum(axis=0))


def find_violations(matrix: Array, *, definite: bool) -> dict[str, Mask]:
    """Map each required property of a covariance or precision matrix to its violation mask."""
    scale = np.sqrt(np.abs(diagonal(matrix)))
    asymmetric = np.abs(matrix - transpose(matrix)) > _ROUNDING_TOLERANCE * outer(scale)
    violations = {"finite": ~is_finite(*matrix), "symmetric": np.asarray(asymmetric.any((0, 1)))}
    if definite:
        return violations | {"positive definite": np.isnan(invert_cholesky(matrix)[0, 0])}
    jitter = _ROUNDING_TOLERANCE * scale**2 + np.finfo(np.float64).tiny
    factor = cholesky(matrix + np.eye(len(matrix))[..., None] * jitter)
    return violations | {"positive semi-definite": np.isnan(factor[-1, -1])}
