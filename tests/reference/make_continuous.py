"""Write continuous.json with mpmath: python tests/reference/make_continuous.py

The run takes a few minutes. The variable t is the log odds of a beta variable, or the logarithm of
a gamma variable.
"""

import json
import math
from itertools import combinations_with_replacement, product
from pathlib import Path

import mpmath as mp
from scipy.optimize import brentq

QUADRATURE_THRESHOLD = 2e4
SHAPES = (0.01, 0.13, 0.5, 1, 2, 7.3, 38, 1000, 9999, 10001, 1.3e9, 1e15)
DEGREES_OF_FREEDOM = (0.02, 0.1, 0.7, 1, 2, 3.85, 30, 1000, 1e5, 1e9, 1e15)
TAILS = (1e-12, 5e-5, 0.025, 0.4)
FAR_TAILS = (1e-299, 1e-275, 1e-190, 1e-30, 2e-4, 0.3)
LEVELS = (0.5, 0.95, 0.9999)
UNIMODAL_SHAPES = (1.0001, 1.01, 1.2, 1.5, 2, 9, 1000, 1e7, 1e15)


def set_precision(*shapes):
    """Return a context with enough digits for cancellation in log-gamma terms and complements."""
    return mp.workdps(35 + int(max(abs(math.log10(shape)) for shape in shapes)))


def evaluate_continued_fraction(first, get_term):
    """Evaluate first + a1/(b1 + a2/(b2 + ...)) by Lentz's method."""
    value = upper = first
    lower = 0
    for k in range(1, 10**6):
        numerator, denominator = get_term(k)
        lower = 1 / (denominator + numerator * lower)
        upper = denominator + numerator / upper
        value *= upper * lower
        if k % 2 and abs(upper * lower - 1) < 1000 * mp.eps:
            return value
    raise ArithmeticError("The continued fraction did not converge in 10**6 terms.")


def integrate_tails(compute_log_density, t, mode, sd):
    """Return both tails of a nearly normal density, by quadrature from `t` away from `mode`."""
    step = (1 if t > mode else -1) * sd / (1 + abs(t - mode) / sd / 8)
    peak = compute_log_density(t)
    nodes = mp.calculus.quadrature.GaussLegendre(mp.mp).get_nodes(0, 12, 5, 100)
    area = mp.fsum(weight * mp.exp(compute_log_density(t + step * u) - peak) for u, weight in nodes)
    tail = area * abs(step) * mp.exp(peak)
    return (1 - tail, tail) if t > mode else (tail, 1 - tail)


class LogitBeta:
    def __init__(self, a, b):
        self.a, self.b = a, b = mp.mpf(a), mp.mpf(b)
        self.log_norm = mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)
        self.mode, self.sd = mp.log(a / b), mp.sqrt(1 / a + 1 / b)

    def compute_log_density(self, t):
        return self.a * t - (self.a + self.b) * mp.log1p(mp.exp(t)) - self.log_norm

    def compute_tails(self, t):
        a, b = self.a, self.b
        if min(a, b) > QUADRATURE_THRESHOLD:
            return integrate_tails(self.compute_log_density, t, self.mode, self.sd)
        is_reflected = t > mp.log((a + 1) / (b + 1))
        a, b, x = (b, a, 1 / (1 + mp.exp(t))) if is_reflected else (a, b, 1 / (1 + mp.exp(-t)))

        def get_term(k):  # DLMF 8.17.22
            m = k // 2
            numerator = -(a + m) * (a + b + m) if k % 2 else m * (b - m)
            return numerator * x / ((a + k - 1) * (a + k)), 1

        tail = (
            mp.exp(self.compute_log_density(t))
            / a
            / evaluate_continued_fraction(mp.mpf(1), get_term)
        )
        return (1 - tail, tail) if is_reflected else (tail, 1 - tail)


class LogGamma:
    def __init__(self, shape):
        self.a = a = mp.mpf(shape)
        self.log_norm, self.mode, self.sd = mp.loggamma(a), mp.log(a), 1 / mp.sqrt(a)

    def compute_log_density(self, t):
        return self.a * t - mp.exp(t) - self.log_norm

    def compute_tails(self, t):
        a, x = self.a, mp.exp(t)
        if a > QUADRATURE_THRESHOLD:
            return integrate_tails(self.compute_log_density, t, self.mode, self.sd)
        density = mp.exp(self.compute_log_density(t))
        if x < a + 5:
            tail = density / a * mp.hyp1f1(1, a + 1, x, maxterms=10**6)
            return tail, 1 - tail
        tail = density / evaluate_continued_fraction(
            x + 1 - a, lambda k: (k * (a - k), x + 2 * k + 1 - a)
        )
        return 1 - tail, tail


def find_root(increasing):
    """Return the root of an increasing mpmath function. SciPy only selects the iterates."""
    near, far = 0.0, -1.0 if increasing(0.0) > 0 else 1.0
    while increasing(far) * far < 0:
        near, far = far, 2 * far
    return brentq(lambda u: float(increasing(u)), near, far, xtol=1e-16, rtol=1e-15, maxiter=500)


def compute_quantile(distribution, tail, side):
    """Return the t whose lower (`side` 0) or upper (`side` 1) tail probability is `tail`."""

    def compute_residual(u):
        return (-1) ** side * mp.asinh(
            mp.log(distribution.compute_tails(distribution.mode + distribution.sd * u)[side] / tail)
        )

    return distribution.mode + distribution.sd * find_root(compute_residual)


def find_hdi(distribution, log_height, mode, sd, level):
    """Return the highest-density interval at `level`, by solving for its density threshold."""

    def find_bounds(log_drop):
        def find_bound(side):
            def compute_residual(u):
                drop = log_height(mode) - log_height(mode + side * sd * mp.exp(u))
                return mp.log(drop) - log_drop

            return mode + side * sd * mp.exp(find_root(compute_residual))

        return find_bound(-1), find_bound(1)

    def compute_residual(log_drop):
        lower, upper = find_bounds(log_drop)
        return mp.log(
            (1 - mp.mpf(level))
            / (distribution.compute_tails(lower)[0] + distribution.compute_tails(upper)[1])
        )

    return find_bounds(find_root(compute_residual))


def to_proportion(t):
    return 1 / (1 + mp.exp(-t))


def generate_beta_cases(a, b):
    distribution = LogitBeta(a, b)
    for tail in TAILS:
        yield (
            "beta_log_odds",
            (
                a,
                b,
                tail,
                compute_quantile(distribution, tail, 0),
                compute_quantile(distribution, tail, 1),
            ),
        )
    for tail, side in product(FAR_TAILS, (0, 1)):
        x = mp.mpf(float(to_proportion(compute_quantile(distribution, tail, side))))
        if 1e-300 < x < 1:
            t = mp.log(x / (1 - x))
            yield (
                "beta_tails",
                (
                    a,
                    b,
                    x,
                    *distribution.compute_tails(t),
                    distribution.compute_log_density(t) - mp.log(x * (1 - x)),
                ),
            )


def generate_beta_hdi_cases(a, b):
    peak = LogitBeta(a - mp.mpf(1), b - mp.mpf(1))
    for level in LEVELS:
        bounds = find_hdi(LogitBeta(a, b), peak.compute_log_density, peak.mode, peak.sd, level)
        yield "beta_hdi", (a, b, level, *map(to_proportion, bounds))


def generate_gamma_cases(shape):
    distribution = LogGamma(shape)
    for tail in TAILS:
        yield (
            "gamma_quantiles",
            (shape, tail, *(mp.exp(compute_quantile(distribution, tail, s)) for s in (0, 1))),
        )
    for tail, side in product(FAR_TAILS, (0, 1)):
        x = mp.mpf(float(mp.exp(compute_quantile(distribution, tail, side))))
        if x > 1e-300:
            t = mp.log(x)
            yield (
                "gamma_tails",
                (shape, x, *distribution.compute_tails(t), distribution.compute_log_density(t) - t),
            )
    for level, power in product(LEVELS, (1, -1, -0.5)):
        if shape > power:
            peak = LogGamma(distribution.a - power)
            bounds = find_hdi(distribution, peak.compute_log_density, peak.mode, peak.sd, level)
            yield "gamma_hdi", (shape, level, power, *map(mp.exp, bounds))


def generate_student_t_cases(df):
    distribution = LogitBeta(df / 2, 0.5)  # The odds are df / x^2.
    for tail in TAILS + FAR_TAILS + (0.5 - 1e-9,):
        x = mp.mpf(float(mp.sqrt(df / mp.exp(compute_quantile(distribution, 2 * tail, 0)))))
        if x < 1e300:
            t = mp.log(df / x**2)
            yield (
                "student_t",
                (
                    df,
                    tail,
                    x,
                    distribution.compute_tails(t)[0] / 2,
                    distribution.compute_log_density(t) - mp.log(x),
                ),
            )


def main():
    jobs = [(generate_beta_cases, pair) for pair in combinations_with_replacement(SHAPES, 2)]
    jobs += [
        (generate_beta_hdi_cases, pair)
        for pair in combinations_with_replacement(UNIMODAL_SHAPES, 2)
    ]
    jobs += [
        (generate_gamma_cases, (shape,)) for shape in (*SHAPES, 1.0001, 1.01, 1.2, 4, 3e5, 1e7)
    ]
    jobs += [(generate_student_t_cases, (df,)) for df in DEGREES_OF_FREEDOM]
    tables = {}
    for generate_cases, shapes in jobs:
        with set_precision(*shapes):
            for name, row in generate_cases(*shapes):
                tables.setdefault(name, []).append([float(value) for value in row])
    text = json.dumps(tables, separators=(",", ":")).replace("],", "],\n")
    Path(__file__).with_name("continuous.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
