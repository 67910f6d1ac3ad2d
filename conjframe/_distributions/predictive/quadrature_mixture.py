"""Predictive distributions computed as mixtures over the quadrature nodes of a parameter."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask, Probabilities, TailProbability
from conjframe._distributions.base import Univariate
from conjframe._distributions.quadrature import (
    FAR_TAIL,
    NumericalDistribution,
    QuadratureDistribution,
)
from conjframe._numerics.integration.gauss_legendre import QuadratureRule, TailMass, sum_by_row
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.roots import find_root

# Nodes are log shapes, and the numerical kernels require a shape above about e^-230.
_MIN_LOG_SHAPE = -230.0
_MAX_UNCONSTRAINED = 700.0
_MAX_SUBDIVISIONS = 16

type ComponentBuilder = Callable[[Array, Indices], Univariate]


@dataclass(frozen=True)
class Components:
    """The weighted components of `size` mixtures, concatenated. `row` is each one's mixture."""

    size: int
    row: Indices
    weight: Array
    distribution: Univariate

    @classmethod
    def from_nodes(cls, nodes: QuadratureRule, build: ComponentBuilder, size: int) -> Self:
        row, point, weight = nodes
        return cls(size, row, weight, build(np.maximum(point, _MIN_LOG_SHAPE), row))

    def average_terms(self, terms: Array) -> Array:
        return sum_by_row(self.row, self.weight * terms, self.size)

    def compute_tails(self, x: Array) -> Array:
        return np.array([*map(self.average_terms, self.distribution.compute_tails(x[self.row]))])

    def compute_quantile(self, p: TailProbability, link: QuadratureDistribution) -> Array:
        """Return the quantile at `p`, solved for on the unconstrained scale of `link`."""

        def compute_residual(t: Array, rows: Array) -> tuple[Array, Array]:
            active, x = rows.astype(np.intp), np.full(self.size, np.nan)
            x[active] = link.from_unconstrained(t)
            kept = ~np.isnan(x)[self.row]
            subset, points = self.distribution[kept], x[self.row[kept]]
            average = Components(self.size, self.row[kept], self.weight[kept], subset).average_terms
            is_lower = p.lower <= p.upper
            tail = (subset.compute_prob_below if is_lower else subset.compute_prob_above)(points)
            density = average(np.exp(subset.compute_log_density(points)))[active]
            jacobian = np.exp(link.compute_log_jacobian(t))
            return _compare_tail(p, average(tail)[active], density * jacobian)

        approximation = self.distribution.map_parameters(self.average_terms)
        start = link.to_unconstrained(approximation.compute_quantiles([p])[0])
        bound = np.full(self.size, _MAX_UNCONSTRAINED)
        t = find_root(compute_residual, start, -bound, bound, np.arange(self.size, dtype=float))
        return link.from_unconstrained(np.where(np.abs(t) > bound - 1, t * np.inf, t))


def _compare_tail(p: TailProbability, tail: Array, density: Array) -> tuple[Array, Array]:
    """Return the log ratio of the smaller tail to its target, increasing in x, and its slope."""
    residual = np.log(tail / min(p))
    return residual if p.lower <= p.upper else -residual, density / tail


@dataclass(frozen=True)
class QuadratureMixture(NumericalDistribution):
    """The predictive distribution of an observation with the same support as `mixing`."""

    mixing: QuadratureDistribution

    block_size = 1024

    @abstractmethod
    def build_component(self, t: Array, row: Indices) -> Univariate:
        """Return the conditional distribution at the unconstrained points `t` of the rows `row`."""

    @abstractmethod
    def add_observation(self, x: Array) -> tuple[Self, Array]:
        """Return the predictive distribution after observing `x`, and the log density of `x`."""

    def is_proper(self) -> Mask:
        return self.mixing.is_proper()

    def count_subdivisions(self) -> Indices:
        """Return the subdivisions per node: below strength 1, `mixing` is the wider factor."""
        subdivisions = np.ceil(self.mixing.get_strength() ** -0.5)
        return np.where(subdivisions <= _MAX_SUBDIVISIONS, subdivisions, 0).astype(np.intp)

    def build_nodes(self, tail: TailMass) -> QuadratureRule:
        return self.mixing.build_nodes(tail, self.count_subdivisions())

    def draw_mixing_points(self, streams: Streams) -> Array:
        return self.mixing.draw_unconstrained(streams)

    def _build_components(self, tail: TailMass, source: Self | None = None) -> Components:
        nodes = (source or self).build_nodes(tail).prune_nodes(tail)
        return Components.from_nodes(nodes, self.build_component, self.row_count)

    def _compute_moments(self) -> Array:
        components = self._build_components(self.mixing.get_moment_tail())
        means, sds = components.distribution.compute_mean(), components.distribution.compute_sd()
        mean = components.average_terms(means)
        variance = components.average_terms(sds**2 + (means - mean[components.row]) ** 2)
        return np.array([mean, np.sqrt(variance)])

    def _compute_quantile(self, p: TailProbability, components: Components) -> Array:
        link = self.mixing
        x = components.compute_quantile(p, link)
        # In a far tail the nodes give only a few digits, so refine with Newton's method.
        for _ in range(2 if min(p) < FAR_TAIL else 0):
            t = link.to_unconstrained(x)
            density = np.exp(self.compute_log_density(x) + link.compute_log_jacobian(t))
            residual, slope = _compare_tail(p, self.compute_tails(x)[p.lower <= p.upper], density)
            x = np.where(np.isinf(t), x, link.from_unconstrained(t - residual / slope))
        return x

    def _compute_quantiles(self, probabilities: Probabilities) -> Array:
        components = self._build_components(min(0.025, *map(min, probabilities)))
        return np.array([self._compute_quantile(p, components) for p in probabilities])

    def _compute_block_tails(self, x: Array) -> Array:
        tails = self._build_components(FAR_TAIL).compute_tails(x)
        is_weak = self.mixing.get_strength() < 1
        is_far = (tails.min(axis=0) < FAR_TAIL) & np.isfinite(self.mixing.to_unconstrained(x))
        far, weak = is_far & ~is_weak, is_far & is_weak
        upper = tails[0, far] < tails[1, far]
        tail = self[far]._compute_far_tail(x[far], upper)
        tails[:, far] = np.where(upper, [tail, 1 - tail], [1 - tail, tail])
        # For a weak `mixing`, conditioning on x would exclude most of the tail. Extend its nodes.
        extended = self[weak]._build_components(FAR_TAIL**4).compute_tails(x[weak])
        tails[:, weak] = np.where(extended > FAR_TAIL**5, extended, np.nan)
        return tails.clip(max=1)

    def _compute_far_tail(self, x: Array, upper: Mask) -> Array:
        """Return density(x) * E[tail / density], under the posterior given x."""
        updated, log_density = self.add_observation(x)
        components = self._build_components(FAR_TAIL**4, updated)
        row, distribution = components.row, components.distribution
        tails = np.where(upper[row], *distribution.compute_tails(x[row]))
        logs = np.log(tails) - distribution.compute_log_density(x[row]) + log_density[row]
        return components.average_terms(np.where(tails == 0, 0, np.exp(logs)))

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        above, below = self._map_rows(QuadratureMixture._compute_block_tails, x)
        return above, below

    def compute_log_density(self, x: Array) -> Array:
        return self.add_observation(x)[1]

    def draw_sample(self, streams: Streams) -> Array:
        t = np.maximum(self.draw_mixing_points(streams.spawn_child("belief")), _MIN_LOG_SHAPE)
        row = np.arange(len(streams)) * self.row_count // max(len(streams), 1)
        return self.build_component(t, row).draw_sample(streams)
