"""Base classes of the array-valued distributions, which represent one distribution per row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from conjframe._core.arguments import validate_choice
from conjframe._core.arrays import Array, Indices, Mask, Probabilities, TailProbability
from conjframe._core.domains import Domain
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Values
from conjframe.exceptions import ArgumentError

type LevelScores = Mapping[Any, float] | None
#: The value of `of=` or `values=`: a parameter or level name, a score per level, or None.
type Quantity = str | LevelScores

_POSITIVE_NORMAL_FLOAT = Domain("a normal float", low=float(np.finfo(np.float64).smallest_normal))


def resolve_quantity(of: str | None, values: LevelScores) -> Quantity:
    """Combine the mutually exclusive arguments `of` and `values` into one `Quantity`."""
    if values is None:
        return of
    if of is not None or not isinstance(values, Mapping):
        raise ArgumentError("Pass values= as a dict of scores, such as {1: 1, 2: 2}, without of=.")
    return values


def reject_scores(of: Quantity) -> str | None:
    if isinstance(of, Mapping):
        raise ArgumentError("values= scores the levels of a Dirichlet; this model has no levels.")
    return of


@dataclass(frozen=True)
class Distribution(ABC):
    """One distribution per row, with array parameters whose last axis indexes the rows.

    Results are keyed by label. The label of an unnamed quantity is the empty string.
    """

    @abstractmethod
    def is_proper(self) -> Mask: ...

    @abstractmethod
    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        """Return the marginal distribution of each scalar quantity that `of` selects."""

    def draw_quantities(self, streams: Streams, of: Quantity) -> Values:
        """Draw the quantities that `of` selects jointly, once per stream."""
        return {label: d.draw_sample(streams) for label, d in self.get_marginals(of).items()}

    def compute_log_density(self, x: Array) -> Array:
        raise ArgumentError("This distribution has no density. Use its marginals or draws.")

    def to_scipy(self, stats: Any) -> Any:
        """Return the equivalent frozen distribution of `stats`, the `scipy.stats` module."""
        raise ArgumentError("to_scipy is not available: SciPy does not have this distribution.")

    def get_strength(self) -> Array:
        """Return the effective sample size. Shrinkage is prior strength / posterior strength."""
        raise ArgumentError("Shrinkage is undefined for this model. Remove it from stats=.")

    def mask_improper(self) -> Self:
        """Set the parameters of improper rows to NaN, so that all their results are null."""
        if (proper := self.is_proper()).all():
            return self
        return self.map_parameters(lambda array: np.where(proper, array, np.nan))

    def map_parameters(self, function: Callable[[Array], Array]) -> Self:
        """Return a copy with `function` applied to every array parameter, including nested ones."""
        changes: dict[str, Any] = {}
        for field in fields(self):
            if isinstance(member := getattr(self, field.name), Distribution):
                changes[field.name] = member.map_parameters(function)
            elif isinstance(member, np.ndarray):
                changes[field.name] = function(member)
        return replace(self, **changes)

    def repeat_rows(self, streams: Streams) -> Self:
        """Repeat each row once per draw, so that there is one row per stream."""
        return self.map_parameters(lambda array: repeat_per_draw(array, streams))

    def __getitem__(self, rows: slice | Mask | Indices) -> Self:
        return self.map_parameters(lambda array: array[..., rows])


@dataclass(frozen=True)
class Univariate(Distribution):
    """The distribution of a scalar. Its methods require `mask_improper` to have been applied."""

    @abstractmethod
    def compute_mean(self) -> Array: ...

    @abstractmethod
    def compute_sd(self) -> Array: ...

    @abstractmethod
    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]: ...

    @abstractmethod
    def compute_prob_below(self, x: Array) -> Array: ...

    @abstractmethod
    def compute_prob_above(self, x: Array) -> Array: ...

    @abstractmethod
    def compute_log_density(self, x: Array) -> Array: ...

    @abstractmethod
    def draw_sample(self, streams: Streams) -> Array: ...

    def compute_median(self) -> Array:
        return self.compute_quantiles([TailProbability.from_lower(0.5)])[0]

    def compute_mode(self) -> Array:
        raise ArgumentError("The mode is undefined for this quantity. Use the median.")

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        raise ArgumentError('This quantity has no highest-density interval. Use "equal_tailed".')

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        """Return P(X >= x) and P(X <= x)."""
        return self.compute_prob_above(x), self.compute_prob_below(x)

    def compute_tail(self, x: Array, *, upper: bool) -> Array:
        """Return P(X >= x) if `upper` is true, else P(X <= x)."""
        return self.compute_prob_above(x) if upper else self.compute_prob_below(x)

    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        if reject_scores(of) is not None:
            raise ArgumentError(f"This distribution has only one parameter. Omit of={of!r}.")
        return {"": self}


@dataclass(frozen=True)
class SymmetricDistribution(Univariate):
    """A unimodal distribution that is symmetric about its median."""

    def compute_mode(self) -> Array:
        return self.compute_median()

    def compute_hdi(self, level: float) -> tuple[Array, Array]:
        lower, upper = self.compute_quantiles(TailProbability.from_level(level))
        return lower, upper


@dataclass(frozen=True)
class JointDistribution(Distribution):
    """The distribution of several named scalars. The first is the default and has no label."""

    @abstractmethod
    def get_quantities(self) -> dict[str, Univariate]:
        """Return the marginals by name. Draws with the same streams form a joint sample."""

    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        quantities = self.get_quantities()
        default, of = next(iter(quantities)), reject_scores(of)
        if of is None or of == default:
            return {"": quantities[default]}
        validate_choice("of", of, quantities)
        return {of: quantities[of]}


@dataclass(frozen=True)
class CountDistribution(Univariate):
    """A distribution on the non-negative integers.

    `kernel` is a numerics module whose functions take the dataclass fields in declaration order.
    """

    kernel: ClassVar[ModuleType]

    def _get_parameters(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def compute_quantiles(self, probabilities: Probabilities) -> list[Array]:
        return list(self.kernel.compute_quantiles(*self._get_parameters(), probabilities))

    def compute_cdf_and_sf(self, k: Array) -> tuple[Array, Array]:
        """Return P(X <= k) and P(X > k)."""
        at_most, above = self.kernel.compute_tails(k, *self._get_parameters())
        return at_most, above

    def compute_log_pmf(self, k: Array) -> Array:
        return np.asarray(self.kernel.compute_log_pmf(k, *self._get_parameters()))

    def compute_prob_below(self, x: Array) -> Array:
        return self.compute_cdf_and_sf(np.ceil(x) - 1)[0]

    def compute_prob_above(self, x: Array) -> Array:
        return self.compute_cdf_and_sf(x)[1]

    def compute_tail(self, x: Array, *, upper: bool) -> Array:
        return self.compute_tails(x)[not upper]

    def compute_tails(self, x: Array) -> tuple[Array, Array]:
        at_most, above = self.compute_cdf_and_sf(x)
        return np.clip(above + np.exp(self.compute_log_pmf(x)), x <= 0, 1), at_most

    def compute_log_density(self, x: Array) -> Array:
        """Return the log PMF, or NaN for a non-integer `x`.

        With -inf, a fractional count such as 2.5 would rank as the most extreme observation.
        """
        return self.compute_log_pmf(np.where(np.floor(x) == x, x, np.nan))


def is_positive(*parameters: Array) -> Mask:
    """Return a mask of the rows in which every parameter is positive, finite and not subnormal."""
    mask = np.ones(parameters[0].shape, bool)
    for parameter in parameters:
        if not _POSITIVE_NORMAL_FLOAT.contains_all(parameter):
            mask &= (parameter >= _POSITIVE_NORMAL_FLOAT.low) & (parameter < np.inf)
    return mask
