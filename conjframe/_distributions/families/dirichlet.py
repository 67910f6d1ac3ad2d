"""The Dirichlet distribution, the conjugate prior of the proportions of a categorical variable."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjframe._core.arguments import Data, is_number, validate_choice
from conjframe._core.arrays import Array, Mask
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Distribution, Quantity, Univariate, is_positive
from conjframe._distributions.derived.dirichlet_score import ScoreDistribution
from conjframe._distributions.families.beta import BetaDistribution
from conjframe._distributions.priors.base import Prior
from conjframe._numerics.random import samplers
from conjframe._numerics.random.streams import Streams
from conjframe._plan.batch import to_label
from conjframe._plan.fields import Field, Labels, Rank, Values, index_by_label, validate_labels
from conjframe.exceptions import ArgumentError, InputTypeError

_SCORE_LABEL = "score"


@dataclass(frozen=True)
class DirichletDistribution(Distribution):
    alpha: Array
    labels: Labels

    def is_proper(self) -> Mask:
        return is_positive(*self.alpha)

    def get_strength(self) -> Array:
        return np.asarray(self.alpha.sum(axis=0))

    def get_level_marginals(self, of: Quantity) -> dict[str, BetaDistribution]:
        """Return the beta marginal of each level's proportion, or only of the level `of`."""
        if of is not None:
            validate_choice("of", to_label(of), self.labels)
        # Use prefix and suffix sums: total - alpha cancels when one level dominates.
        others = np.zeros_like(self.alpha)
        others[1:] += self.alpha[:-1].cumsum(axis=0)
        others[:-1] += self.alpha[:0:-1].cumsum(axis=0)[::-1]
        shapes = zip(self.labels, self.alpha, others, strict=True)
        return {k: BetaDistribution(a, b) for k, a, b in shapes if of is None or k == to_label(of)}

    def _parse_scores(self, values: Mapping[Any, float]) -> tuple[float, ...]:
        if _SCORE_LABEL in map(str.casefold, self.labels):
            raise ArgumentError(f"Level {_SCORE_LABEL!r} collides with the columns of values=.")
        scores = index_by_label("values", values, self.labels)
        for label, score in scores.items():
            if not (is_number(score) and np.isfinite(float(score))):
                raise ArgumentError(f"values must be finite numbers, but {label!r} has {score!r}.")
        return tuple(map(float, scores.values()))

    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        if isinstance(of, Mapping):
            return {_SCORE_LABEL: ScoreDistribution(self.alpha, self._parse_scores(of))}
        return dict(self.get_level_marginals(of))

    def draw_quantities(self, streams: Streams, of: Quantity) -> Values:
        children = map(streams.spawn_child, self.labels)
        logs = np.stack([*map(samplers.draw_log_gamma, children, self.alpha, strict=True)])
        weights = np.exp(logs - logs.max(axis=0))
        proportions = weights / weights.sum(axis=0)
        if isinstance(of, Mapping):
            return {_SCORE_LABEL: np.einsum("l,ln->n", self._parse_scores(of), proportions)}
        labels = self.get_level_marginals(of)
        return {label: proportions[self.labels.index(label)] for label in labels}

    def to_scipy(self, stats: Any) -> Any:
        return stats.dirichlet(self.alpha[:, 0])


class Dirichlet(Prior):
    """The Dirichlet distribution of proportions that sum to 1. `of` selects one level.

    Parameters
    ----------
    alpha : dict
        The prior count of each of two or more levels: a positive number, a column name or an
        expression.

    Examples
    --------
    >>> cf.Dirichlet({"red": 3, "blue": 1}).mean()
    {'red': 0.75, 'blue': 0.25}
    """

    distribution_type = DirichletDistribution
    parameters = (Field("alpha", POSITIVE, Rank.VECTOR),)

    def __init__(self, alpha: Mapping[Any, Data]) -> None:
        if not isinstance(alpha, Mapping) or len(alpha) < 2:
            expected = "a dict of two or more levels, such as {'yes': 2, 'no': 1}"
            raise InputTypeError(f"Dirichlet's alpha must be {expected}, not {alpha!r}.")
        labels = validate_labels("Dirichlet", alpha)
        columns = self.get_fields(labels)[0].get_column_names()
        super().__init__(dict(zip(columns, alpha.values(), strict=True)), labels)

    @classmethod
    def uniform(cls, levels: Iterable[Any]) -> Self:
        """Return the prior that is uniform on the simplex.

        Parameters
        ----------
        levels : iterable
            The levels of the categorical variable.

        Returns
        -------
        Dirichlet
            The prior with alpha = 1 for each level.

        Examples
        --------
        >>> cf.Dirichlet.uniform("ab")
        Dirichlet({'a': 1, 'b': 1})
        """
        return cls(dict.fromkeys(levels, 1))

    @classmethod
    def jeffreys(cls, levels: Iterable[Any]) -> Self:
        """Return the Jeffreys prior for categorical proportions.

        Parameters
        ----------
        levels : iterable
            The levels of the categorical variable.

        Returns
        -------
        Dirichlet
            The prior with alpha = 0.5 for each level.

        Examples
        --------
        >>> cf.Dirichlet.jeffreys("ab")
        Dirichlet({'a': 0.5, 'b': 0.5})
        """
        return cls(dict.fromkeys(levels, 0.5))

    def __repr__(self) -> str:
        return f"Dirichlet({dict(zip(self.labels, self.values.values(), strict=True))})"
