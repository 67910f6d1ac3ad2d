"""The `Operation` type, and the naming of the columns that operations add."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from conjframe._distributions.base import Distribution, JointDistribution
from conjframe._plan.fields import Values
from conjframe._plan.transform import Transform
from conjframe._schema.posterior import PosteriorSchema
from conjframe.exceptions import ArgumentError

#: An operation with validated arguments. It becomes a transform once the schema is known.
type Operation = Callable[[PosteriorSchema], Transform]
#: The arrays of each measure, such as "mean", by the label of the quantity.
type Summaries = Mapping[str, Values]


class ColumnNamer(NamedTuple):
    """Builds names of the form PREFIX + MEASURE__LABEL__SUFFIX."""

    prefix: str
    suffix: str

    def format_name(self, measure: str, label: str = "") -> str:
        return "__".join(filter(None, (self.prefix + measure, label, self.suffix)))

    def name_columns(self, distribution: Distribution, summaries: Summaries) -> Values:
        if self.suffix:
            self._validate_suffix(distribution, summaries)
        return {self.format_name(k, x): v for x in summaries for k, v in summaries[x].items()}

    def _validate_suffix(self, distribution: Distribution, summaries: Summaries) -> None:
        if isinstance(distribution, JointDistribution):
            labels = [*distribution.get_quantities()][1:]
        else:
            labels = [*distribution.get_marginals(None)]
        existing = {label.casefold(): label for label in labels}
        for label in summaries:
            if other := existing.get(f"{label}__{self.suffix}".removeprefix("__").casefold()):
                raise ArgumentError(
                    f"suffix={self.suffix!r} would give the columns of {other!r}. Choose another."
                )
