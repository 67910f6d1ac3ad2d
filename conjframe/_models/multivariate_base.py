"""The base class and argument parsing of the multivariate normal models."""

from typing import Any

import numpy as np

from conjframe._core.arrays import Array
from conjframe._core.domains import FINITE, SQUARABLE
from conjframe._distributions.base import Distribution
from conjframe._distributions.families.inverse_wishart import InverseWishartDistribution
from conjframe._distributions.vector import VectorDistribution, parse_vector_argument
from conjframe._models.base import Input, Model
from conjframe._numerics.special.log_gamma import LOG_SQRT_TWO_PI
from conjframe._plan.batch import Batch
from conjframe._plan.fields import Labels, Values, index_by_label, read_vector
from conjframe._plan.inputs import create_vector_inputs


def parse_columns(columns: Any) -> tuple[Labels, dict[str, Any]]:
    """Return the labels of `columns` in argument order, and the columns by input name."""
    by_name = parse_vector_argument("columns", columns, InverseWishartDistribution)
    return tuple(by_name), create_vector_inputs("columns", by_name)


class MultivariateModel[D: Distribution](Model[D]):
    inputs = {"columns": Input(SQUARABLE)}

    def __init__(self, labels: Labels) -> None:
        super().__init__(VectorDistribution.sort_labels(labels))

    def stack_columns(self, row: Values) -> Array:
        return np.stack([row[f"columns__{label}"] for label in self.labels])

    def get_observed_inputs(self, observed: Any) -> dict[str, Any]:
        return create_vector_inputs("observed", index_by_label("observed", observed, self.labels))

    def read_observed(self, batch: Batch, inputs: Values) -> Array:
        return read_vector(batch, "observed", self.labels, FINITE)

    def compute_log_base(self, row: Values) -> Array:
        return np.full_like(row[f"columns__{self.labels[0]}"], -len(self.labels) * LOG_SQRT_TWO_PI)
