import numpy as np
from scipy import special, stats

import conjframe as cf
from tests.models.likelihoods.grid_prior import make_grid_case


def compute_log_kernel(theta, count, centre, log_gap, power):
    shape, rate = theta["shape"], theta["rate"]
    log_term = shape * np.log(rate) + (shape - 1) * (np.log(centre) - log_gap) - rate * centre
    return count * (log_term - special.gammaln(shape)) - power * np.log(shape)


CASE = make_grid_case(
    cf.GammaShapeRate(6, 2.5, 0.2, power=0.5),
    compute_log_kernel,
    {"shape": (-6, 4.5), "rate": (-10, 4.5)},
    args=("x",),
    simulate_rows=lambda rng, theta: {"x": rng.gamma(theta["shape"], 1 / theta["rate"])},
    log_likelihood=lambda row, theta: stats.gamma.logpdf(
        row["x"], theta["shape"], scale=1 / theta["rate"]
    ),
    true_values=lambda theta, rows: {
        (None, ""): theta["shape"] / theta["rate"],
        ("shape", "shape"): theta["shape"],
        ("rate", "rate"): theta["rate"],
    },
    coverage_group_count=400,
    invalid_rows=[{"x": 0}, {"x": np.inf}],
    unit_powers={"x": 1, None: 1},
    # The posterior is normalized by quadrature, and is not a SciPy family.
    without_scipy=("", "shape", "rate"),
    # docs/quadrature.md: neither the mean nor a new observation has a finite variance.
    null_moments=("post_sd", "pred_sd"),
)
