"""Per-stratum estimation, fallback and hierarchical shrinkage."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from conjframe._core.arrays import Array, Indices, Mask
from conjframe._core.messages import format_list
from conjframe._fitting.groups import WeightedGroups
from conjframe._fitting.likelihoods.base import Likelihood
from conjframe._fitting.likelihoods.normal_known_variance import KnownVarianceLikelihood
from conjframe._fitting.newton import compute_inverse_root
from conjframe._fitting.regression import Regression
from conjframe._plan.fields import Labels, Values
from conjframe._runtime.group_index import find_first_rows
from conjframe._runtime.progress import ProgressTask
from conjframe.exceptions import DataError


class PriorStatus(IntEnum):
    """The values of `prior_status`."""

    fitted = 0
    #: The maximum likelihood estimate is on the boundary, usually at zero between-group variance.
    boundary = 1
    #: The stratum has insufficient data, and uses the prior of its parent.
    borrowed = 2
    #: The entire table has insufficient data, and the model's default prior is used.
    default = 3
    #: The optimizer did not converge, and the parent's prior or the default prior is used.
    not_converged = 4
    #: The prior table has no row for the key, and its overall prior is used.
    unseen = 5


class StratumEstimates(NamedTuple):
    """Coefficients (NaN if not estimated), covariance, status and group count per stratum."""

    theta: Array
    covariance: Array
    status: Indices
    group_counts: Indices

    def take_strata(self, indices: Indices) -> StratumEstimates:
        return StratumEstimates._make(values[..., indices] for values in self)


@dataclass(frozen=True)
class PriorEstimator:
    """Estimates priors from the groups of a table. `terms` is a row of ones, then covariates."""

    likelihood: type[Likelihood]
    labels: Labels
    obs: Values
    terms: Array
    adjusted: bool = True
    #: The number of identical groups that each row represents. None means 1.
    weights: Array | None = None
    task: ProgressTask = field(default_factory=lambda: ProgressTask("fit", "steps"))

    def fit_overall(self, covariates: Labels) -> StratumEstimates:
        """Fit the entire table as a single stratum. `covariates` are the names for errors."""
        fit, collinear = self._fit_independently(np.zeros(self.terms.shape[1], np.intp))
        if collinear.any():
            raise DataError(
                f"Among the groups with data, one of the covariates {format_list(covariates)} "
                "is constant or a linear function of the others. Remove it from covariates=."
            )
        return fit

    def fit_strata(
        self, overall: StratumEstimates, levels: Sequence[Indices], nested: bool
    ) -> StratumEstimates:
        """Return the estimates for the last of `levels`, each of which refines the previous one."""
        fit, parent_indices = overall, np.zeros(self.terms.shape[1], np.intp)
        for indices in levels:
            parents = fit.take_strata(parent_indices[find_first_rows(indices)])
            fit, parent_indices = self._fit_independently(indices)[0], indices
            if nested:
                self._shrink_to_parents(fit, parents)
            missing = fit.status > PriorStatus.boundary
            fit.theta[:, missing] = parents.theta[:, missing]
            fit.covariance[..., missing] = parents.covariance[..., missing]
            is_fitted = parents.status <= PriorStatus.boundary
            inherited = np.where(is_fitted, PriorStatus.borrowed, parents.status)
            np.copyto(fit.status, inherited, where=fit.status == PriorStatus.default)
        return fit

    def _fit_independently(self, indices: Indices) -> tuple[StratumEstimates, Mask]:
        """Fit each stratum separately. Also return the mask of failures due to collinearity."""
        obs, terms, weights, likelihood = self.obs, self.terms, self.weights, self.likelihood
        count, present = indices.max(initial=0) + 1, likelihood.get_group_sizes(obs) > 0
        if count > 1 or not present.all():
            rows = np.flatnonzero(present)
            rows = rows[np.argsort(indices[rows], kind="stable")]
            obs = {name: values[..., rows] for name, values in obs.items()}
            terms, indices = terms[:, rows], indices[rows]
            weights = None if weights is None else weights[rows]
        counts = np.bincount(indices, minlength=count) if count > 1 else np.array([len(indices)])
        nonempty = np.flatnonzero(counts)
        strata = WeightedGroups(counts[nonempty], weights)
        counts[nonempty] = strata.total_weights
        problem = Regression(likelihood, self.labels, obs, terms, strata, self.adjusted, self.task)
        theta = np.full((len(problem.design.parameter_indices), count), np.nan)
        status = np.full(count, PriorStatus.default)
        fit = StratumEstimates(theta, theta * theta[:, None], status, counts)
        if not nonempty.size:
            return fit, np.zeros(0, bool)
        identifiable = likelihood(obs, strata, self.labels).is_identifiable(len(terms))
        full_rank = problem.whitening[1]
        if (usable := identifiable & full_rank).any():
            result, nonempty = problem.select_problems(usable).fit_coefficients(), nonempty[usable]
            success = result.converged & ~(result.boundary & self.adjusted)
            fit.status[nonempty] = np.where(success, result.boundary, PriorStatus.not_converged)
            fit.theta[:, nonempty[success]] = result.theta[:, success]
            fit.covariance[..., nonempty[success]] = result.covariance[..., success] * self.adjusted
        return fit, identifiable & ~full_rank

    def _shrink_to_parents(self, fit: StratumEstimates, parents: StratumEstimates) -> None:
        """Shrink the estimates in `fit` toward `parents`, in place.

        The differences from the parents are normal means with known variance, and their
        distribution is fitted by the same estimator. The coefficients of the mean shrink to the
        parent's values. The other parameters retain their average difference, since groups vary
        less within a stratum than within its parent.
        """
        eligible = (fit.status == PriorStatus.fitted) & (fit.group_counts < parents.group_counts)
        rows = np.flatnonzero(eligible & ~np.isnan(parents.theta[0]))
        if len(rows) < 2:
            return
        distance, covariance = (fit.theta - parents.theta)[:, rows], fit.covariance[..., rows]
        size = len(distance)
        obs = {"mean": distance.ravel(), "precision": 1 / np.einsum("iin->in", covariance).ravel()}
        terms = np.ones((1, distance.size))
        estimator = PriorEstimator(KnownVarianceLikelihood, (), obs, terms, task=self.task)
        hyperfit, _ = estimator._fit_independently(np.repeat(np.arange(size), len(rows)))
        hyperprior = KnownVarianceLikelihood.compute_prior(hyperfit.theta, hyperfit.covariance, ())
        is_mean = np.arange(size) < size - len(self.likelihood.extra_names)
        centre = np.where(is_mean, 0.0, hyperprior["mu"])
        variance = hyperprior["sigma"] ** 2 + (hyperprior["mu"] - centre) ** 2
        if np.isnan(variance).any():
            fit.status[rows] = PriorStatus.not_converged
            return
        root, _ = compute_inverse_root(covariance + np.diag(variance)[..., None])
        gain = np.einsum("ikn,jkn->ijn", np.einsum("ijn,jkn->ikn", covariance, root), root)
        fit.theta[:, rows] -= np.einsum("ijn,jn->in", gain, distance - centre[:, None])
        fit.covariance[..., rows] = gain * variance[:, None]
