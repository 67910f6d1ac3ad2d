"""The base class of the public priors, whose parameters are numbers or columns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from conjframe._core.arguments import Data, Keys, is_number, parse_probability, validate_choice
from conjframe._core.arrays import Array, TailProbability
from conjframe._core.domains import Domain
from conjframe._core.messages import describe_value
from conjframe._distributions import summaries
from conjframe._distributions.base import Distribution, Univariate
from conjframe._distributions.sampling import SamplingSpec
from conjframe._distributions.summaries import INTERVAL_KINDS, IntervalKind
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Field, Labels, Rank, Values, read_fields
from conjframe._plan.inputs import Inputs, InputSpec, Usage, create_inputs, is_constant
from conjframe._plan.polars_udf import to_struct
from conjframe._plan.transform import Transform
from conjframe.exceptions import ArgumentError, DataError, InputTypeError

type Converter = Callable[[Values], Values]
type _MarginalFn = Callable[[Univariate, Batch], Array]
type _DistributionFn = Callable[[Distribution, Batch], Values]


class Parameterization(NamedTuple):
    """Alternative parameters, the class method that takes them ("" for none) and a converter."""

    constructor: str
    fields: list[Field]
    convert: Converter


class Prior:
    """A prior, or any distribution whose parameters are numbers or columns of a table.

    If all parameters are numbers, each method returns a number, or None if the result is undefined.
    If any is a column name or an expression, it returns a Polars expression. A distribution of
    several quantities returns a dict or a struct, and `of` selects among them.
    """

    distribution_type: ClassVar[type[Distribution]]
    parameters: ClassVar[tuple[Field, ...]]
    _parameterization: Parameterization | None = None

    def __init__(self, values: Mapping[str, Any], labels: Labels = ()) -> None:
        self.values, self.labels = dict(values), labels
        for _, field, spec in self._iter_inputs(f"{type(self).__name__}'s "):
            if (value := spec.value) is None or isinstance(value, list | tuple | dict | np.ndarray):
                actual = describe_value(value)
                raise InputTypeError(f"{spec} must be a number or a column, not {actual}.")
            if is_number(value) and not field.domain.contains_all(np.array([value], np.float64)):
                raise ArgumentError(f"{spec} must be {field.domain.description}, not {value}.")

    def _iter_inputs(
        self, owner: str, usage: Usage = Usage.DATA
    ) -> Iterator[tuple[str, Field, InputSpec]]:
        """Yield the name, field and input of each value. Errors prefix the name with `owner`."""
        for field in self.get_input_fields(self.labels):
            labels = field.labels if field.rank is Rank.VECTOR else [""]
            for name, label in zip(field.get_column_names(), labels, strict=True):
                yield name, field, InputSpec(self.values[name], owner + field.name, label, usage)

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.values.items())
        method = self._parameterization.constructor if self._parameterization else ""
        return f"{type(self).__name__}{method and f'.{method}'}({arguments})"

    @classmethod
    def _from_bounds(cls, convert: Converter, lower: Data, upper: Data, domain: Domain) -> Self:
        bounds = {"lower": (lower, domain), "upper": (upper, domain)}
        return cls._from_parameterization("from_interval", convert, **bounds)

    @classmethod
    def _from_parameterization(
        cls, constructor: str, convert: Converter, **inputs: tuple[Any, Domain]
    ) -> Self:
        """Build a prior from other parameters. Numbers are converted at once, columns when read."""
        prior = cls.__new__(cls)
        fields = [Field(name, domain) for name, (_, domain) in inputs.items()]
        prior._parameterization = Parameterization(constructor, fields, convert)
        Prior.__init__(prior, {name: value for name, (value, _) in inputs.items()})
        if not all(map(is_number, prior.values.values())):
            return prior
        try:
            values = prior._read_constants()
        except DataError as error:
            raise ArgumentError(str(error)) from None
        canonical = cls.__new__(cls)
        Prior.__init__(canonical, {name: float(value[0]) for name, value in values.items()})
        return canonical

    @classmethod
    def get_fields(cls, labels: Labels) -> list[Field]:
        """Return the fields of the canonical parameters for `labels`."""
        return [replace(field, labels=labels) for field in cls.parameters]

    @classmethod
    def build_distribution(cls, values: Values, labels: Labels) -> Distribution:
        """Return the array-valued distribution with the canonical parameters `values`."""
        labelled = any(field.rank is not Rank.SCALAR for field in cls.parameters)
        extra: dict[str, Any] = {"labels": labels} if labelled else {}
        return cls.distribution_type(**values, **extra)

    def get_input_fields(self, labels: Labels) -> list[Field]:
        """Return the fields of the parameters that the caller passed."""
        return self._parameterization.fields if self._parameterization else self.get_fields(labels)

    def convert_parameters(self, inputs: Values) -> Values:
        """Convert the parameters that the caller passed to the canonical parameters."""
        return self._parameterization.convert(inputs) if self._parameterization else inputs

    def get_inputs(self, prefix: str = "") -> Inputs:
        """Return the parameters that the caller passed, keyed by `prefix` plus their name."""
        inputs = self._iter_inputs("prior.", Usage.PRIOR) if prefix else self._iter_inputs("")
        return {prefix + name: spec for name, _, spec in inputs}

    def read_parameters(self, batch: Batch, prefix: str = "", *, nullable: bool) -> Values:
        """Read the inputs from `batch`, validate their domains and return canonical parameters."""
        fields = self.get_input_fields(self.labels)
        for field in fields:
            field.validate_values(batch, prefix, nullable=nullable)
        return self.convert_parameters(read_fields(fields, batch, prefix))

    @np.errstate(all="ignore")
    def _read_constants(self) -> Values:
        return self.read_parameters(Batch(self.get_inputs(), {}, 1), nullable=False)

    def mean(self, *, of: str | None = None) -> Any:
        """Return the mean.

        Parameters
        ----------
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            The mean.

        Examples
        --------
        >>> cf.Beta(2, 6).mean()
        0.25
        """
        return self._evaluate_marginals(of, lambda distribution, _: distribution.compute_mean())

    def sd(self, *, of: str | None = None) -> Any:
        """Return the standard deviation.

        Parameters
        ----------
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            The standard deviation.

        Examples
        --------
        >>> cf.Gamma(4, rate=2).sd()
        1.0
        """
        return self._evaluate_marginals(of, lambda distribution, _: distribution.compute_sd())

    def median(self, *, of: str | None = None) -> Any:
        """Return the median.

        Parameters
        ----------
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            The median.

        Examples
        --------
        >>> round(cf.Beta(5, 5).median(), 6)
        0.5
        """
        return self._evaluate_marginals(of, lambda distribution, _: distribution.compute_median())

    def mode(self, *, of: str | None = None) -> Any:
        """Return the mode, the point of highest density.

        Parameters
        ----------
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            The mode.

        Examples
        --------
        >>> cf.Beta(2, 4).mode()
        0.25
        """
        return self._evaluate_marginals(of, lambda distribution, _: distribution.compute_mode())

    def quantile(self, probability: float, *, of: str | None = None) -> Any:
        """Return the quantile at `probability`.

        Parameters
        ----------
        probability : float
            The probability below the quantile, strictly between 0 and 1.
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            The quantile.

        Examples
        --------
        >>> round(cf.Beta(2, 50).quantile(0.975), 4)
        0.1045
        """
        p = TailProbability.from_lower(parse_probability("probability", probability))
        return self._evaluate_marginals(of, lambda d, _: d.compute_quantiles([p])[0])

    def prob_above(self, x: Data, *, of: str | None = None) -> Any:
        """Return the probability of a value strictly above `x`.

        Parameters
        ----------
        x : float, str or polars.Expr
            The threshold.
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            P(X > x).

        Examples
        --------
        >>> round(cf.Beta(1, 2).prob_above(0.5), 6)
        0.25
        """
        return self._evaluate_marginals(
            of, lambda d, b: d.compute_prob_above(b.read_numbers("x")), x=x
        )

    def prob_below(self, x: Data, *, of: str | None = None) -> Any:
        """Return the probability of a value strictly below `x`.

        Parameters
        ----------
        x : float, str or polars.Expr
            The threshold.
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, dict, polars.Expr or None
            P(X < x).

        Examples
        --------
        >>> round(cf.Beta(1, 2).prob_below(0.5), 6)
        0.75
        """
        return self._evaluate_marginals(
            of, lambda d, b: d.compute_prob_below(b.read_numbers("x")), x=x
        )

    def interval(
        self, level: float = 0.95, *, interval: IntervalKind = "equal_tailed", of: str | None = None
    ) -> Any:
        """Return a credible interval.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the interval, strictly between 0 and 1.
        interval : {"equal_tailed", "hdi"}, default "equal_tailed"
            An equal-tailed or a highest-density interval.
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        tuple, dict or polars.Expr
            The pair (lower, upper), or a struct expression with the fields `lower` and `upper`.
            For several quantities, the keys or fields are `lower__LABEL` and `upper__LABEL`.

        Examples
        --------
        >>> [round(end, 3) for end in cf.Beta(1, 1).interval(0.9)]
        [0.05, 0.95]
        """
        levels = [parse_probability("level", level)]
        validate_choice("interval", interval, INTERVAL_KINDS)

        def compute_bounds(distribution: Distribution, _: Batch) -> Values:
            bounds: Values = {}
            for label, marginal in distribution.get_marginals(of).items():
                lower, upper = summaries.compute_intervals(marginal, levels, interval).values()
                suffix = label and f"__{label}"
                bounds |= {f"lower{suffix}": lower, f"upper{suffix}": upper}
            return bounds

        result = self._evaluate_distribution(compute_bounds, {})
        return tuple(result.values()) if isinstance(result, dict) and len(result) == 2 else result

    def draw(
        self,
        n: int | None = None,
        *,
        seed: int | None = None,
        key: Keys | None = None,
        of: str | None = None,
    ) -> Any:
        """Draw random values.

        Parameters
        ----------
        n : int, optional
            The number of draws per row. By default, one draw that is not wrapped in a list.
        seed : int, optional
            The random seed. By default, a new one for each call.
        key : str, polars.Expr or list of these, optional
            Columns that identify each row, so that its draws do not depend on row order.
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        float, list, dict or polars.Expr
            One draw, or a list of `n` draws, for each selected quantity.

        Examples
        --------
        >>> len(cf.Beta(2, 50).draw(3, seed=7))
        3
        """
        spec = SamplingSpec(n, seed, key)
        one_row = key is None and all(map(is_constant, self.values.values()))

        def draw_columns(distribution: Distribution, batch: Batch) -> Values:
            return spec.draw_samples(batch, "distribution", distribution, of)

        inputs = {} if one_row else spec.inputs
        return self._evaluate_distribution(draw_columns, inputs)

    def to_scipy(self, *, of: str | None = None) -> Any:
        """Return the equivalent frozen `scipy.stats` distribution. All parameters must be numbers.

        Parameters
        ----------
        of : str, optional
            The quantity or label to select, for a distribution of several quantities.

        Returns
        -------
        frozen scipy.stats distribution
            The marginal distribution of one quantity, or the joint distribution of several.

        Examples
        --------
        >>> float(cf.Gamma(4, rate=2).to_scipy().var())
        1.0
        """
        if not all(map(is_constant, self.values.values())):
            hint = "For columns, call it on a posterior table."
            raise ArgumentError(f"to_scipy requires numbers, not {self!r}. {hint}")
        distribution = self.build_distribution(self._read_constants(), self.labels)
        return summaries.to_frozen_scipy(distribution, of, scalar=True)

    def _evaluate_marginals(self, of: str | None, function: _MarginalFn, **data: Any) -> Any:
        def evaluate_marginals(distribution: Distribution, batch: Batch) -> Values:
            return {name: function(d, batch) for name, d in distribution.get_marginals(of).items()}

        return self._evaluate_distribution(evaluate_marginals, data)

    def _evaluate_distribution(self, function: _DistributionFn, data: Mapping[str, Any]) -> Any:
        def compute_columns(batch: Batch) -> Values:
            parameters = self.read_parameters(batch, nullable=True)
            distribution = self.build_distribution(parameters, self.labels).mask_improper()
            return {label or "value": v for label, v in function(distribution, batch).items()}

        transform = Transform({**self.get_inputs(), **create_inputs(data)}, compute_columns)
        if not transform.column_inputs:
            results = pl.DataFrame(transform.compute_columns({}, 1)).row(0, named=True)
            return results if len(results) > 1 else results.popitem()[1]
        struct, names = to_struct(transform)
        result = struct if len(names) > 1 else struct.struct[0]
        return result.alias(type(self).__name__.lower())
