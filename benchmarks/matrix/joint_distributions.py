"""Baseline multivariate distributions: marginals, joint samples and joint densities."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy import special as sp

from benchmarks.matrix import algebra
from benchmarks.matrix.algebra import (
    Matrix,
    Value,
    compute_cholesky,
    compute_dot_product,
    invert_matrix,
    log,
    log1p,
    sqrt,
    sum_terms,
)
from benchmarks.matrix.count_distributions import BetaBinomial
from benchmarks.matrix.distributions import Beta, InverseGamma, Normal, SampleShape, StudentT


class Dirichlet:
    def __init__(self, labels: Sequence[str], alpha: list[Value]) -> None:
        self.alpha, self.strength = alpha, sum_terms(alpha)
        self.marginals = {k: Beta(a, self.strength - a) for k, a in zip(labels, alpha, strict=True)}

    def draw_joint_samples(self, rng: Generator, size: SampleShape) -> np.ndarray:
        gammas = np.stack([rng.standard_gamma(a, size) for a in self.alpha])
        return gammas / gammas.sum(axis=0)


class DirichletMultinomial:
    def __init__(self, trials: Value, proportions: Dirichlet) -> None:
        self.trials, self.proportions = trials, proportions
        self.marginals = {
            k: BetaBinomial(trials, marginal.a, marginal.b)
            for k, marginal in proportions.marginals.items()
        }

    def draw_joint_samples(self, rng: Generator, size: SampleShape) -> np.ndarray:
        return rng.multinomial(self.trials, self.proportions.draw_joint_samples(rng, size).T).T

    def compute_joint_logpdf(self, x: list[Value]) -> Value:
        def compute_log_coefficient(a: Value, k: Value) -> Value:
            return -sp.betaln(a, k + 1) - log(a + k)

        level_terms = sum_terms(
            map(compute_log_coefficient, self.proportions.alpha, x, strict=True)
        )
        return level_terms - compute_log_coefficient(self.proportions.strength, self.trials)


class Elliptical:
    """A multivariate t distribution, or a multivariate normal if `df` is None."""

    def __init__(
        self, labels: Sequence[str], location: list[Value], scale: Matrix, df: Value = None
    ) -> None:
        self.location, self.scale, self.df = location, scale, df
        family, extra_parameters = (Normal, ()) if df is None else (StudentT, (df,))
        self.marginals = {
            k: family(location[i], sqrt(scale[i][i]), *extra_parameters)
            for i, k in enumerate(labels)
        }

    def draw_joint_samples(self, rng: Generator, size: SampleShape) -> list[Value]:
        z = rng.standard_normal((len(self.location), *size))
        if self.df is not None:
            z *= sqrt(self.df / rng.chisquare(self.df, size))
        rows = zip(self.location, compute_cholesky(self.scale), strict=True)
        return [location + compute_dot_product(row, z[: len(row)]) for location, row in rows]

    def compute_joint_logpdf(self, x: list[Value]) -> Value:
        """Return the log density in two dimensions, where the gamma functions cancel."""
        residuals = [value - location for value, location in zip(x, self.location, strict=True)]
        squared_distance = algebra.compute_quadratic_form(invert_matrix(self.scale), residuals)
        kernel = (
            squared_distance
            if self.df is None
            else (self.df + 2) * log1p(squared_distance / self.df)
        )
        return -log(2 * np.pi) - (log(algebra.compute_determinant(self.scale)) + kernel) / 2


class InverseWishartDiagonal:
    """The diagonal of a 2 by 2 inverse Wishart matrix."""

    def __init__(self, labels: Sequence[str], df: Value, scale: Matrix) -> None:
        self.df, self.scale = df, scale
        self.marginals = {
            k: InverseGamma((df - 1) / 2, scale[i][i] / 2) for i, k in enumerate(labels)
        }

    def draw_joint_samples(self, rng: Generator, size: SampleShape) -> list[Value]:
        (xx, xy), (_, yy) = self.scale
        first_variance = xx / rng.chisquare(self.df - 1, size)
        conditional_variance = (yy - xy * xy / xx) / rng.chisquare(self.df, size)
        slope = xy / xx + rng.standard_normal(size) * sqrt(conditional_variance / xx)
        return [first_variance, conditional_variance + slope * slope * first_variance]
