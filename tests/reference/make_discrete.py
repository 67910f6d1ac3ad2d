"""Write discrete.csv: masses and tails of the three count distributions, from mpmath.

Run it as `python tests/reference/make_discrete.py`. It takes about a minute.

A tail is the direct sum of its masses. A long smooth range is summed by the Gauss rule for equally
spaced points, which is accurate to about 1e-14 and independent of the library's method.
"""

import csv
import random
from functools import lru_cache
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 45
NODE_COUNT = 16


def compute_log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def build_beta_binomial(n, a, b):
    """Return the log mass function, the maximum count, and an approximate centre and width."""
    constant = -mp.log(n + 1) - compute_log_beta(a, b)
    mean = n * a / (a + b)
    width = mp.sqrt(mean * b / (a + b) * (n + a + b) / (a + b + 1))
    return (
        lambda k: (
            constant + compute_log_beta(k + a, n - k + b) - compute_log_beta(k + 1, n - k + 1)
        ),
        n,
        mean,
        width,
    )


def build_negative_binomial(shape, scale):
    constant, slope = -mp.loggamma(shape) - shape * mp.log1p(scale), -mp.log1p(1 / scale)
    mean = shape * scale
    width = mp.sqrt(mean * (1 + scale))
    return (
        lambda k: constant + mp.loggamma(k + shape) - mp.loggamma(k + 1) + k * slope,
        mp.inf,
        mean,
        width,
    )


def build_beta_negative_binomial(r, a, b):
    constant = -compute_log_beta(a, b) - mp.loggamma(r)

    def compute_log_mass(k):
        with mp.extradps(int(mp.log10(abs(k) + 2))):
            return (
                constant + mp.loggamma(k + r) - mp.loggamma(k + 1) + compute_log_beta(a + r, b + k)
            )

    centre = r * b / a
    return compute_log_mass, mp.inf, centre, mp.sqrt(centre + centre**2 * (1 / r + 1 / a + 1 / b))


@lru_cache
def build_gauss_rule(length):
    """Return nodes in (-1/2, 1/2) and weights for a mean of `length` points (Gram polynomials)."""
    j = np.arange(1.0, NODE_COUNT)
    off_diagonal = j * np.sqrt((1 - (j / length) ** 2) / (16 * j**2 - 4))
    nodes, vectors = np.linalg.eigh(np.diag(off_diagonal, -1))
    return list(zip(nodes.tolist(), (vectors[0] ** 2).tolist(), strict=True))


def estimate_smooth_length(log_mass, k, max_count):
    """Return the number of masses on each side of `k` that a polynomial approximates."""
    max_length = min(k, max_count - k) / 2
    if max_length < NODE_COUNT:
        return 1
    with mp.extradps(2 * int(mp.log10(k))):
        left, middle, right = log_mass(k - 1), log_mass(k), log_mass(k + 1)
        inverse_length = abs(right - left) / 16 + mp.sqrt(abs(left - 2 * middle + right)) / 3
    return int(1 / max(inverse_length, 1 / max_length))


def sum_masses(log_mass, k, direction, max_count):
    """Return the sum of the masses from `k` in `direction`, which is 1 or -1."""
    total = mp.mpf(0)
    while 0 <= k <= max_count:
        length = estimate_smooth_length(log_mass, k, max_count)
        if length < NODE_COUNT:
            length = int(min(NODE_COUNT, (k if direction < 0 else max_count - k) + 1))
            partial_sum = mp.fsum(mp.exp(log_mass(k + direction * j)) for j in range(length))
        else:
            middle = k + direction * mp.mpf(length - 1) / 2
            rule = build_gauss_rule(float(length))
            partial_sum = length * mp.fsum(
                w * mp.exp(log_mass(middle + mp.mpf(x) * length)) for x, w in rule
            )
        total += partial_sum
        k += direction * length
        if partial_sum < 1e-18 * total:
            break
    return total


def compute_reference_values(family, k, *parameters):
    """Return log P(X = k), P(X <= k) and P(X > k)."""
    log_mass, max_count, centre, _ = family(*map(mp.mpf, parameters))
    k = mp.mpf(k)
    is_heavy_tailed = family is build_beta_negative_binomial and parameters[1] < 0.5
    lower_tail = upper_tail = None
    if k < centre or is_heavy_tailed:
        lower_tail = sum_masses(log_mass, k, -1, max_count)
    if lower_tail is None or (lower_tail > 0.9 and not is_heavy_tailed):
        upper_tail = sum_masses(log_mass, k + 1, 1, max_count)
    if lower_tail is None and upper_tail > 0.9:
        lower_tail = sum_masses(log_mass, k, -1, max_count)
    lower_tail = 1 - upper_tail if lower_tail is None else lower_tail
    return (
        float(log_mass(k)),
        float(lower_tail),
        float(1 - lower_tail if upper_tail is None else upper_tail),
    )


def generate_cases(seed, count):
    """Yield random parameters in the supported range, with counts from the centre to the tails."""
    rng = random.Random(seed)

    def sample_log_uniform(low, high):
        return float(f"{10 ** rng.uniform(low, high):.3g}")

    def sample_shape():
        return rng.choice(
            [
                sample_log_uniform(-2, 1),
                sample_log_uniform(0, 4),
                sample_log_uniform(2, 15),
                rng.choice([0.5, 1.0, 2.0]),
            ]
        )

    def sample_integer():
        return float(
            round(
                rng.choice(
                    [sample_log_uniform(0, 2), sample_log_uniform(2, 5), sample_log_uniform(4, 12)]
                )
            )
        )

    for _ in range(count):
        size, large = sample_shape(), sample_log_uniform(3, 15)
        for family, parameters in (
            (build_beta_binomial, (sample_integer(), sample_shape(), sample_shape())),
            (
                build_beta_binomial,
                (
                    round(sample_log_uniform(3, 12)),
                    large,
                    float(f"{large * sample_log_uniform(-1, 0):.3g}"),
                ),
            ),
            (
                build_negative_binomial,
                (size, float(f"{sample_log_uniform(-3, rng.choice([3, 12])) / size:.3g}")),
            ),
            (build_beta_negative_binomial, (sample_integer(), sample_shape(), sample_shape())),
        ):
            _, max_count, centre, width = family(*map(mp.mpf, parameters))
            z = rng.choice([-1, 1]) * rng.choice(
                [rng.uniform(0, 2), rng.uniform(0, 8), sample_log_uniform(1, 1.6)]
            )
            k = centre + z * (width + 0.5)
            if k < 0:
                k = centre * sample_log_uniform(-6, 0)
            if k > max_count:
                k = max_count - (max_count - centre) * sample_log_uniform(-6, 0)
            if k < 2**53:
                yield family, int(k), *parameters


def main():
    with Path(__file__).with_name("discrete.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["family", "log_pmf", "cdf", "sf", "k", "parameters"])
        for family, k, *parameters in generate_cases(seed=1, count=400):
            values = compute_reference_values(family, k, *parameters)
            name = family.__name__.removeprefix("build_")
            writer.writerow([name, *values, k, " ".join(map(str, parameters))])


if __name__ == "__main__":
    main()
