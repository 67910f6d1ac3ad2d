from scipy import stats

import conjframe as cf
from tests.models.likelihoods import make_scalar_case

CASE = make_scalar_case(
    "limit",
    lambda shape, scale: stats.pareto(shape, scale=scale),
    cf.Pareto(4.5, 2),
    bounds=(2, 2000),
    args=("x",),
    simulate_rows=lambda rng, theta: {"x": rng.uniform(0, theta["limit"])},
    log_likelihood=lambda row, theta: stats.uniform.logpdf(row["x"], 0, theta["limit"]),
    invalid_rows=[{"x": -0.1}],
    unit_powers={"x": 1, None: 1},
    # The sufficient statistic is a maximum, which cannot be weighted.
    unsupported_operations=("decay",),
)
