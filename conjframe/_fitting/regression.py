"""Marginal likelihood maximization per stratum, with locations that are linear in covariates.

The coefficient vector has the coefficients of each location, intercept first, followed by the other
parameters.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._fitting import newton
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.likelihoods.base import Objective, StrengthSpec
from conjframe._fitting.newton import OptimizeResult, ValueGradientHessian
from conjframe._plan.fields import Labels, Values
from conjframe._runtime.progress import ProgressTask

#: Covariates are collinear if their correlation matrix has an eigenvalue below this value.
_MIN_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class Design:
    """Maps each coefficient to its prior parameter and its regression term."""

    location_count: int
    term_count: int
    extra_count: int

    @classmethod
    def from_objective(cls, objective: type[Objective], labels: Labels, term_count: int) -> Self:
        locations = objective.get_location_labels(labels)
        return cls(len(locations), term_count, len(objective.extra_names))

    @cached_property
    def parameter_indices(self) -> Indices:
        lengths = [self.term_count] * self.location_count + [1] * self.extra_count
        return np.repeat(np.arange(len(lengths)), lengths)

    @cached_property
    def term_indices(self) -> Indices:
        return np.array([*range(self.term_count)] * self.location_count + [0] * self.extra_count)

    @cached_property
    def intercepts(self) -> Indices:
        return np.flatnonzero(self.term_indices == 0)

    def compute_parameters(self, coefficients: Array, terms: Array) -> Array:
        """Return the prior parameters of each row. The first row of `terms` is all ones."""
        if self.term_count == 1:
            return coefficients
        return np.add.reduceat(coefficients * terms[self.term_indices], self.intercepts)


@dataclass(frozen=True)
class Regression:
    """Groups sorted by stratum. `terms` is a row of ones, then the covariates of each group."""

    objective_type: type[Objective]
    labels: Labels
    obs: Values
    terms: Array
    strata: WeightedGroups
    adjusted: bool
    task: ProgressTask

    def select_problems(self, mask: Mask) -> Self:
        if mask.all():
            return self
        strata, rows = self.strata.select_groups(mask)
        obs = {name: values[..., rows] for name, values in self.obs.items()}
        return replace(self, obs=obs, terms=self.terms[:, rows], strata=strata)

    @cached_property
    def design(self) -> Design:
        return Design.from_objective(self.objective_type, self.labels, len(self.terms))

    @cached_property
    def objective(self) -> Objective:
        return self.objective_type(self.obs, self.strata, self.labels)

    @cached_property
    def prior_objective(self) -> Objective:
        """The objective with one stratum per distinct prior: per group if there are covariates."""
        if self.design.term_count == 1:
            return self.objective
        singletons = WeightedGroups.from_singletons(self.strata.row_count)
        return self.objective_type(self.obs, singletons, self.labels)

    @cached_property
    def is_log_scale(self) -> Mask:
        is_extra = self.design.parameter_indices >= self.design.location_count
        return (is_extra | self.objective.is_log_scale)[:, None]

    @cached_property
    def magnitude(self) -> Array:
        return self.objective.compute_magnitude()

    @cached_property
    def start(self) -> Array:
        return self.objective.initialize_theta()

    @cached_property
    def strengths(self) -> list[StrengthSpec]:
        return self.objective.describe_strengths(self.start)

    @cached_property
    def whitening(self) -> tuple[Array, Mask]:
        """The whitening matrix of each stratum's terms, and the mask of full-rank strata."""
        strata, covariates = self.strata, self.terms[1:]
        basis = np.zeros((len(self.terms), len(self.terms), strata.group_count))
        basis[0, 0] = 1.0
        if not len(covariates):
            return basis, np.ones(strata.group_count, bool)
        centre = strata.compute_mean(covariates)
        centred = covariates - strata.broadcast_to_rows(centre)
        covariance = np.array([strata.compute_mean(centred * x) for x in centred])
        root, eigenvalue = newton.compute_inverse_root(covariance)
        basis[1:, 1:], basis[0, 1:] = root, -np.einsum("in,ijn->jn", centre, root)
        return basis, (eigenvalue > _MIN_EIGENVALUE) & strata.has_variation(covariates).all(axis=0)

    @cached_property
    def whitened_terms(self) -> Array:
        columns = map(self.strata.broadcast_to_rows, self.whitening[0].swapaxes(0, 1))
        return np.array([(column * self.terms).sum(axis=0) for column in columns])

    def fit_coefficients(self) -> OptimizeResult:
        """Return the coefficients that maximize the objective in each stratum."""
        if self.adjusted and (robust := self.objective.to_robust()) is not self.objective:
            return replace(self, objective_type=type(robust), obs=robust.obs).fit_coefficients()
        result = self._find_maxima()
        theta, names = self.strata.broadcast_to_rows(result.theta), self.objective.extra_names
        if bound := self.objective.build_bound(self.design.compute_parameters(theta, self.terms)):
            problem = replace(self, objective_type=type(bound), obs=bound.obs, terms=self.terms[:1])
            upper = problem._find_maxima()
            indices = [names.index(name) - len(names) for name in bound.extra_names]
            result.theta[indices] = np.minimum(result.theta[indices], upper.theta)
            result.converged[:] &= upper.converged
        return result

    def _find_maxima(self) -> OptimizeResult:
        design = self.design
        start = np.zeros((len(design.parameter_indices), self.strata.group_count))
        start[design.intercepts] = self.start
        result = newton.maximize_objective(self, start)
        if not self.adjusted:
            # The likelihood can have a second maximum, at a strength near the largest group size.
            for strength in self.strengths:
                largest = self.strata.max(strength.sizes.values)
                start[design.intercepts[strength.position]] = np.log(largest)
            second = newton.maximize_objective(self, start, known_maximum=result.theta)
            higher = second.value > result.value + 1e-6
            for target, source in zip(result, second, strict=True):
                target[..., higher] = source[..., higher]
        if design.term_count == 1:
            return result
        same = (design.parameter_indices == design.parameter_indices[:, None])[..., None]
        transform = same * self.whitening[0][np.ix_(design.term_indices, design.term_indices)]
        product = np.einsum("ijn,jkn->ikn", transform, result.covariance)
        covariance = np.einsum("ikn,jkn->ijn", product, transform)
        theta = np.einsum("ijn,jn->in", transform, result.theta)
        return result._replace(theta=theta, covariance=covariance)

    def evaluate_objective(self, theta: Array) -> ValueGradientHessian:
        """Evaluate the objective at `theta`, the coefficients of the whitened terms."""
        design, strata = self.design, self.strata
        if design.term_count == 1:
            result = self._evaluate_penalized(theta, self.start, 1.0)
        else:
            broadcast, terms = strata.broadcast_to_rows, self.whitened_terms
            leverage = (terms**2).sum(axis=0) / broadcast(strata.total_weights)
            parameters = design.compute_parameters(broadcast(theta), terms)
            by_group = self._evaluate_penalized(parameters, broadcast(self.start), leverage)
            factors, indices = terms[design.term_indices], design.parameter_indices
            gradient = strata.sum(by_group.gradient[indices] * factors)
            rows = zip(indices, factors, strict=True)
            hessian = [strata.sum(by_group.hessian[i, indices] * factors * x) for i, x in rows]
            result = ValueGradientHessian(strata.sum(by_group.value), gradient, np.array(hessian))
        for strength in self.strengths if self.adjusted else ():
            self._add_adjustment(result, theta, strength)
        self.task.report_progress(1)
        return result

    def _evaluate_penalized(
        self, theta: Array, start: Array, leverage: Array | float
    ) -> ValueGradientHessian:
        """Evaluate the likelihood with half a pseudo-observation per coefficient (Firth, 1993)."""
        result = self.prior_objective.evaluate_objective(theta)
        first = slice(self.design.location_count)
        if self.adjusted and (prior := self.objective.compute_penalty(theta[first], start[first])):
            result.value[:] += leverage * prior.value
            result.gradient[first] += leverage * prior.gradient
            result.hessian[first, first] += leverage * prior.hessian
        return result

    def _add_adjustment(
        self, result: ValueGradientHessian, theta: Array, spec: StrengthSpec
    ) -> None:
        """Multiply the likelihood by the between-group variance (Morris and Tang, 2011).

        The maximum then approximates the posterior mean of that variance, and is never at zero. The
        adjustment also restores one degree of freedom per coefficient of the mean.
        """
        index = self.design.intercepts[spec.position]
        lost_df = np.bincount(self.design.parameter_indices)[spec.means].sum()
        result.value[:] -= theta[index]
        result.gradient[index] -= 1
        # Powers of 1 + scale / strength. The first attenuates the adjustment when the between-group
        # variance exceeds the sampling variance, so that a maximum exists for two groups. The
        # second penalizes strengths below the minimum. The constants are calibrated on the coverage
        # for four groups, in benchmarks/coverage.py.
        attenuation = lost_df / 2 - 0.75, spec.sizes.geometric_mean
        for power, scale in attenuation, (-lost_df / 2 - 1.5, spec.minimum):
            ratio = scale * np.exp(-theta[index])
            result.value[:] += power * np.log1p(ratio)
            result.gradient[index] -= power * ratio / (1 + ratio)
            result.hessian[index, index] += power * ratio / (1 + ratio) ** 2
