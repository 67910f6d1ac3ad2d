"""The inverse Wishart distribution, the conjugate prior of a covariance matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NoReturn, Self

import numpy as np

from conjframe._core.arguments import Data, to_list
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import NON_NEGATIVE
from conjframe._distributions.base import Univariate, is_positive
from conjframe._distributions.families.gamma import GammaDistribution
from conjframe._distributions.families.inverse_gamma import InverseGammaDistribution
from conjframe._distributions.families.multivariate_t import MultivariateTDistribution
from conjframe._distributions.priors.matrix_arguments import Matrix, get_matrix_labels
from conjframe._distributions.vector import VectorDistribution, VectorPrior
from conjframe._numerics import linalg
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.special.log_gamma import compute_log_rising
from conjframe._plan.fields import Field, Rank, Values
from conjframe.exceptions import ArgumentError


@dataclass(frozen=True)
class CovarianceDistribution(Univariate):
    """An off-diagonal entry of an inverse Wishart matrix. Only its moments have a closed form."""

    df: Array
    product: Array
    squares: Array

    def is_proper(self) -> Mask:
        return is_positive(self.df, self.squares)

    def compute_mean(self) -> Array:
        return np.where(self.df > 2, self.product / (self.df - 2), np.nan)

    def compute_sd(self) -> Array:
        df = np.where(self.df > 4, self.df, np.nan)
        variance = (df * self.product**2 + (df - 2) * self.squares) / ((df - 1) * (df - 4))
        return np.asarray(np.sqrt(variance) / (df - 2))

    def _raise_unsupported(self, *_: Any, **__: Any) -> NoReturn:
        raise ArgumentError(
            'Only the mean and sd of a covariance are exact: use summary(None, of="covariance"). '
            'For intervals and probabilities, use draw(n, of="covariance").'
        )

    compute_quantiles = compute_prob_below = compute_prob_above = _raise_unsupported
    compute_log_density = draw_sample = _raise_unsupported


@dataclass(frozen=True)
class InverseWishartDistribution(VectorDistribution):
    df: Array
    scale: Array

    kinds = ("variance", "sigma", "precision", "covariance", "correlation")

    @cached_property
    def root(self) -> Array:
        return linalg.invert_cholesky(self.scale)

    @property
    def marginal_df(self) -> Array:
        """The degrees of freedom of the marginal distribution of one variable."""
        return self.df - (len(self.labels) - 1)

    def is_proper(self) -> Mask:
        return is_positive(self.marginal_df) & linalg.is_finite(self.root[0])

    def get_strength(self) -> Array:
        return self.df

    def _get_index_pairs(self) -> dict[str, tuple[int, int]]:
        if len(self.labels) < 2:
            raise ArgumentError("A covariance or a correlation requires two columns or more.")
        pairs = combinations(range(len(self.labels)), 2)
        return {f"{self.labels[i]}__{self.labels[j]}": (i, j) for i, j in pairs}

    def get_components(self, kind: str) -> dict[str, Univariate]:
        df, squares = self.marginal_df, linalg.diagonal(self.scale)
        if kind == "correlation":
            raise ArgumentError('A correlation has no closed form. Use draw(n, of="correlation").')
        if kind == "covariance":
            return {
                label: CovarianceDistribution(df, self.scale[i, j], squares[i] * squares[j])
                for label, (i, j) in self._get_index_pairs().items()
            }
        if kind == "precision":
            rates = 0.5 / linalg.dot(self.root, self.root)
            return self.attach_labels(GammaDistribution(self.df / 2, rate) for rate in rates)
        variances = [InverseGammaDistribution(df / 2, square / 2) for square in squares]
        return self.attach_labels(v.get_variance_quantities()[kind] for v in variances)

    def draw_precision_root(self, streams: Streams) -> Array:
        """Draw lower triangular R such that R' R is a precision matrix (Bartlett, 1933)."""
        size = len(self.labels)
        lower = np.zeros((size, size, len(streams)))
        for i, label in enumerate(self.labels):
            row = streams.spawn_child(f"wishart {label}")
            lower[i, i] = np.sqrt(2 * samplers.draw_gamma(row, (self.marginal_df + i) / 2))
            for j in range(i):
                lower[i, j] = samplers.draw_normal(row.spawn_child(self.labels[j]))
        return linalg.matmul(lower, repeat_per_draw(self.root, streams))

    def draw_covariance_root(self, streams: Streams) -> Array:
        """Draw roots of the covariance matrices that correspond to `draw_precision_root`."""
        return linalg.transpose(linalg.invert_lower_triangle(self.draw_precision_root(streams)))

    def draw_components(self, streams: Streams, kind: str) -> Values:
        draw_root = self.draw_precision_root if kind == "precision" else self.draw_covariance_root
        root = draw_root(streams)
        squares = linalg.dot(root, root)
        if kind in ("variance", "precision", "sigma"):
            return self.attach_labels(np.sqrt(squares) if kind == "sigma" else squares)
        root = root / np.sqrt(squares) if kind == "correlation" else root
        pairs = self._get_index_pairs()
        return {label: linalg.dot(root[:, i], root[:, j]) for label, (i, j) in pairs.items()}

    def build_student_t(self, centre: Array, factor: Array | float) -> MultivariateTDistribution:
        """Return the marginal distribution of a Normal(centre, factor * covariance) vector."""
        df = self.marginal_df
        return MultivariateTDistribution(self.labels, df, centre, self.scale * factor)

    def add_observations(self, count: Array, products: Array) -> InverseWishartDistribution:
        return InverseWishartDistribution(self.labels, self.df + count, self.scale + products)

    def compute_log_moment(self, count: Array, products: Array) -> Array:
        """Return log E[det(S)^(-count / 2) exp(-trace(products inverse(S)) / 2)]."""
        size, posterior = len(self.labels), self.add_observations(count, products)
        before, after = map(linalg.compute_log_determinant, (self.root, posterior.root))
        gammas = sum(compute_log_rising((self.df - i) / 2, count / 2) for i in range(size))
        powers = self.df * (before - after) + count * (size * np.log(2) - after)
        return np.asarray(gammas + powers / 2)

    def to_scipy(self, stats: Any) -> Any:
        return stats.invwishart(self.df[0], self.scale[..., 0])


class InverseWishart(VectorPrior):
    """The inverse Wishart distribution of a covariance matrix.

    `of` is "variance" (the default), "sigma", "precision" (the diagonal of the inverse matrix),
    "covariance" (mean, sd and draws only) or "correlation" (draws only).

    Parameters
    ----------
    df : float, str or polars.Expr
        The degrees of freedom: the effective number of observations. Non-negative.
    scale : matrix
        Their sums of squares and cross-products, in any form that `cf.MultivariateNormal` accepts.
    labels : sequence, optional
        The variable names. Required unless `scale` contains them.

    Examples
    --------
    >>> cf.InverseWishart(7, {"x": 8, "y": 2}).mean()
    {'x': 2.0, 'y': 0.5}
    """

    distribution_type = InverseWishartDistribution
    parameters = (Field("df", NON_NEGATIVE), Field("scale", NON_NEGATIVE, Rank.MATRIX))

    def __init__(self, df: Data, scale: Matrix, labels: Sequence[Any] | None = None) -> None:
        self._set_parameters(df, scale, labels, invert=False)

    @classmethod
    def from_wishart(cls, df: Data, scale: Matrix, labels: Sequence[Any] | None = None) -> Self:
        """Create the prior of a covariance matrix whose inverse is Wishart(df, scale).

        Parameters
        ----------
        df : float, str or polars.Expr
            The degrees of freedom.
        scale : matrix
            The Wishart scale matrix. The mean of the precision matrix is df * scale.
        labels : sequence, optional
            The variable names. Required unless `scale` contains them.

        Returns
        -------
        InverseWishart
            The prior whose scale matrix is the inverse of `scale`.

        Examples
        --------
        >>> cf.InverseWishart.from_wishart(7, {"x": 4, "y": 1}).mean(of="precision__x")
        28.0
        """
        prior = cls.__new__(cls)
        prior._set_parameters(df, scale, labels, invert=True)
        return prior

    def _set_parameters(self, df: Data, scale: Matrix, labels: Any, *, invert: bool) -> None:
        names = get_matrix_labels(scale) if labels is None else to_list(labels)
        if names is None:
            hint = "pass labels=['x', 'y'], or scale as a dict"
            raise ArgumentError(f"InverseWishart requires the names of its variables: {hint}.")
        input_labels, _ = self._parse_vector("labels", dict.fromkeys(names))
        self._set_inputs(input_labels, {"df": df}, "scale", scale, invert=invert)
