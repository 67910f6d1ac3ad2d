"""Base classes for distributions and priors over labelled vectors and matrices."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from conjframe._core.arguments import validate_choice
from conjframe._core.arrays import Array
from conjframe._core.domains import POSITIVE
from conjframe._distributions.base import Distribution, Quantity, Univariate, reject_scores
from conjframe._distributions.priors.base import Prior
from conjframe._distributions.priors.matrix_arguments import Matrix, parse_matrix
from conjframe._numerics import linalg
from conjframe._numerics.random import samplers
from conjframe._numerics.random.rejection import repeat_per_draw
from conjframe._numerics.random.streams import Streams
from conjframe._plan.fields import Field, Labels, Rank, Values, index_by_label
from conjframe._plan.inputs import ConstantMatrix
from conjframe.exceptions import ArgumentError, InputTypeError

type _ComponentGetter[T] = Callable[[str], dict[str, T]]


@dataclass(frozen=True)
class VectorDistribution(Distribution):
    """A distribution with several kinds of quantity. `of` is a kind, a label or KIND__LABEL."""

    labels: Labels

    #: The first kind is the default and is omitted from column names.
    kinds: ClassVar[tuple[str, ...]] = ("mu",)

    @abstractmethod
    def get_components(self, kind: str) -> dict[str, Univariate]:
        """Return the marginal distributions of the quantities of `kind`, by label."""

    @abstractmethod
    def draw_components(self, streams: Streams, kind: str) -> Values:
        """Draw the quantities of `kind`, by label. Equal streams give a joint draw of all kinds."""

    def get_marginals(self, of: Quantity) -> dict[str, Univariate]:
        return self._select_components(of, self.get_components)

    def draw_quantities(self, streams: Streams, of: Quantity) -> Values:
        return self._select_components(of, lambda kind: self.draw_components(streams, kind))

    def _select_components[T](self, of: Quantity, get_by_kind: _ComponentGetter[T]) -> dict[str, T]:
        default, of = self.kinds[0], reject_scores(of)
        kind, _, label = (default if of is None else str(of)).partition("__")
        if kind not in self.kinds:
            validate_choice("of", str(of), [*self.kinds, *self.labels])
            kind, label = default, str(of)
        components = get_by_kind(kind)
        if label:
            validate_choice("of", label, components)
            components = {label: components[label]}
        if kind == default:
            return components
        return {f"{kind}__{name}" if name else kind: value for name, value in components.items()}

    def attach_labels[T](self, components: Iterable[T]) -> dict[str, T]:
        return dict(zip(self.labels, components, strict=True))

    def draw_noise(self, streams: Streams, root: Array) -> Array:
        """Draw zero-mean normal vectors with covariance root' root."""
        children = (streams.spawn_child(f"normal {label}") for label in self.labels)
        normals = np.stack([*map(samplers.draw_normal, children)])
        return linalg.matvec(linalg.transpose(repeat_per_draw(root, streams)), normals)

    @classmethod
    def sort_labels(cls, labels: Iterable[str]) -> Labels:
        """Return `labels` in the order of a stored matrix, which is independent of column order."""
        return tuple(sorted(labels))


def parse_vector_argument(
    argument: str, columns: Any, family: type[VectorDistribution]
) -> dict[str, Any]:
    """Validate a vector argument and return its entries by label, in input order."""
    entries = index_by_label(argument, columns)
    if not entries:
        raise ArgumentError(f"{argument} must contain one entry or more, not {columns!r}.")
    for label in entries:
        if label.casefold().startswith(tuple(f"{kind}__" for kind in family.kinds)):
            raise ArgumentError(
                f"{argument} cannot contain {label!r}: its columns would collide with those of "
                f"of={label.partition('__')[0]!r}. Pass a dict to assign another label."
            )
    return entries


class VectorPrior(Prior):
    """A prior with one matrix parameter, which the caller may specify by its inverse."""

    distribution_type: ClassVar[type[VectorDistribution]]
    #: The name of the matrix parameter, if its input is a column of inverses.
    _inverted: str | None = None

    def _parse_vector(self, name: str, values: Mapping[Any, Any]) -> tuple[Labels, dict[str, Any]]:
        """Return the labels in input order, and the entries of the parameter by input name."""
        argument = f"{type(self).__name__}'s {name}"
        if not isinstance(values, Mapping):
            expected = "a dict by label, such as {'x': 0, 'y': 0}"
            raise InputTypeError(f"{argument} must be {expected}, not {values!r}.")
        entries = parse_vector_argument(argument, values, self.distribution_type)
        return tuple(entries), {f"{name}__{label}": v for label, v in entries.items()}

    def _set_inputs(
        self, labels: Labels, values: dict[str, Any], argument: str, matrix: Matrix, *, invert: bool
    ) -> None:
        name = next(field.name for field in self.parameters if field.rank is Rank.MATRIX)
        argument = f"{type(self).__name__}'s {argument}"
        sorted_labels = self.distribution_type.sort_labels(labels)
        value = parse_matrix(argument, matrix, labels, sorted_labels, definite=False, invert=invert)
        if invert and not isinstance(value, ConstantMatrix):
            self._inverted, name = name, f"inverse_{name}"
        super().__init__({**values, name: value}, sorted_labels)

    def __repr__(self) -> str:
        def get_display_value(field: Field) -> Any:
            first, *_ = values = [self.values[name] for name in field.get_column_names()]
            if field.rank is Rank.VECTOR:
                return dict(zip(field.labels, values, strict=True))
            return first.values.tolist() if isinstance(first, ConstantMatrix) else first

        fields = self.get_input_fields(self.labels)
        parts = [f"{field.name}={get_display_value(field)!r}" for field in fields]
        if not any(field.rank is Rank.VECTOR for field in fields):
            parts.append(f"labels={list(self.labels)}")
        return f"{type(self).__name__}({', '.join(parts)})"

    def get_input_fields(self, labels: Labels) -> list[Field]:
        return [
            replace(f, name=f"inverse_{f.name}", domain=POSITIVE) if f.name == self._inverted else f
            for f in self.get_fields(labels)
        ]

    def convert_parameters(self, inputs: Values) -> Values:
        if name := self._inverted:
            inputs = inputs | {name: linalg.invert_matrix(inputs[f"inverse_{name}"])}
        return {field.name: inputs[field.name] for field in self.parameters}
