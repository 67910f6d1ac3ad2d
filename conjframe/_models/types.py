"""The types that model definitions use, gathered from the lower layers."""

from conjframe._core.arguments import Columns, Data
from conjframe._core.arrays import Array
from conjframe._distributions.base import Distribution, Univariate
from conjframe._plan.fields import Field, Rank, Values

__all__ = ["Array", "Columns", "Data", "Distribution", "Field", "Rank", "Univariate", "Values"]
