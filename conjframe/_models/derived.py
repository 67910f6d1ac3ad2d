"""The base class of models whose reported quantities are derived from the stored parameters."""

from abc import abstractmethod

from conjframe._distributions.base import Distribution
from conjframe._models.base import Model
from conjframe._plan.fields import Values


class DerivedQuantityModel[D: Distribution](Model[D]):
    @abstractmethod
    def derive_quantities(self, stored: D, obs: Values) -> D:
        """Extend `stored` with the quantities that `of=` selects, using the constants in `obs`."""
