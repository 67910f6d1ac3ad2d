"""A harness that calls any model on data simulated from its reference likelihood."""

from importlib import import_module

import numpy as np
import polars as pl

from tests.support import interfaces


class ModelHarness:
    """A model, its reference likelihood, and methods to simulate data and build posteriors."""

    def __init__(self, name):
        self.name = name
        self.case = import_module(f"tests.models.likelihoods.{name}").CASE
        self.unsupported_operations = self.case.unsupported_operations
        self.observed = self.case.observed or self.case.args[0]

    def simulate_groups(self, group_count, rows_per_group, seed=0):
        """Return parameters drawn from the prior, their rows, and one held-out row per group."""
        rng = np.random.default_rng(seed)
        theta = self.case.sample_prior(rng, group_count)
        *rows, held_out = (
            pl.DataFrame(self.case.simulate_rows(rng, theta)).with_row_index("g")
            for _ in range(rows_per_group + 1)
        )
        if self.case.remove_censoring:
            held_out = held_out.with_columns(**self.case.remove_censoring(held_out))
        return theta, pl.concat(rows), held_out

    def simulate_one_group(self, rows_per_group):
        _, rows, held_out = self.simulate_groups(2, rows_per_group)
        return rows.filter(g=0), held_out.filter(g=0)

    def call_model(self, interface, rows, **options):
        options = {"prior": self.case.prior, **self.case.kwargs, **options}
        return getattr(interface(rows), self.case.method_name or self.name)(
            *self.case.args, **options
        )

    def build_posterior(self, rows, **options):
        return self.call_model(interfaces.Eager, rows, **options).to_polars()

    def compute_log_likelihood(self, rows, theta):
        return sum(self.case.log_likelihood(row, theta) for row in rows.iter_rows(named=True))

    def compute_log_density(self, post, prefix, theta):
        row = post.select(pl.selectors.starts_with(prefix)).row(0, named=True)
        return self.case.log_density({k.removeprefix(prefix): v for k, v in row.items()}, theta)

    def get_outcome_columns(self):
        """Return the observed columns, keyed by the suffix of their prediction columns."""
        if isinstance(self.observed, str):
            return {"": self.observed}
        columns = (
            self.observed if isinstance(self.observed, dict) else {k: k for k in self.observed}
        )
        return {f"__{label}": column for label, column in columns.items()}
