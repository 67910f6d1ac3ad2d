"""Poisson and binomial variates: inversion for small means, transformed rejection otherwise.

Each parameter has one value per state, which is valid or NaN.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._numerics.branching import Branch, apply_where
from conjframe._numerics.random.rejection import (
    Proposal,
    derive_uniform,
    sample_by_rejection,
    to_uniform,
)
from conjframe._numerics.random.streams import DRAWS_PER_BLOCK
from conjframe._numerics.special.deviance import compute_deviance
from conjframe._numerics.special.log_gamma import compute_stirling_error
from conjframe._runtime.hashing import make_salt

# The thresholds avoid round numbers (see `samplers`). The envelope constants need a mean >= 10.
INVERSION_THRESHOLD = 10.0739085
REFLECTION_THRESHOLD = 0.5 + 2**-30
SQUEEZE_MARGIN = 0.07

_HEIGHT_SALT = make_salt("height")
_LOG_FACTORIALS = gammaln(np.arange(1.0, 4097.0))


class Envelope(NamedTuple):
    """The envelope of Hörmann's (1993) transformed rejection method.

    With u uniform on (-1/2, 1/2) and margin = 1/2 - |u|, the candidate is floor(centre + u (2a /
    margin + b)). It is accepted with probability pmf (a / margin**2 + b) / scale, which is at most
    1, and at least `squeeze` where margin >= `SQUEEZE_MARGIN`.
    """

    a: Array
    b: Array
    centre: Array
    scale: Array
    squeeze: Array


def generate_poisson(states: UInt64Array, mean: Array) -> Array:
    return _dispatch_by_mean(mean, _invert_poisson, _propose_poisson, states, mean)


def generate_binomial(states: UInt64Array, trials: Array, p: Array) -> Array:
    reflected = (p > REFLECTION_THRESHOLD).nonzero()[0]
    p = p.copy()
    p[reflected] = 1 - p[reflected]
    counts = _dispatch_by_mean(trials * p, _invert_binomial, _propose_binomial, states, trials, p)
    counts[reflected] = trials[reflected] - counts[reflected]
    return counts


def _dispatch_by_mean(mean: Array, invert: Branch, propose: Proposal, *inputs: Any) -> Array:
    counts = mean.copy()  # NaN and infinity are returned unchanged
    apply_where(counts, mean < INVERSION_THRESHOLD, invert, *inputs, block_size=DRAWS_PER_BLOCK)
    is_large = (mean >= INVERSION_THRESHOLD) & (mean < np.inf)
    sample = partial(sample_by_rejection, propose)
    return apply_where(counts, is_large, sample, *inputs, block_size=DRAWS_PER_BLOCK)


def _invert_poisson(states: UInt64Array, mean: Array) -> Array:
    return _invert_cdf(to_uniform(states), np.exp(-mean), mean.copy(), np.zeros_like(mean))


def _invert_binomial(states: UInt64Array, trials: Array, p: Array) -> Array:
    odds = p / (1 - p)
    first_mass = np.exp(trials * np.log1p(-p))
    return np.minimum(_invert_cdf(to_uniform(states), first_mass, trials * odds, odds), trials)


def _invert_cdf(u: Array, mass: Array, numerator: Array, decrement: Array, start: int = 0) -> Array:
    """Search the CDF for `u`, where P(k + 1) = P(k) (numerator - k decrement) / (k + 1).

    `mass` is P(start). The array arguments are overwritten.
    """
    steps = np.zeros(len(u), np.uint8)
    stop = start + 6
    for k in range(start, stop):
        u -= mass
        steps += (u > 0).view(np.uint8)
        mass *= numerator
        mass *= 1 / (k + 1)
        numerator -= decrement
    counts = steps.astype(np.float64)
    # Rounding can leave u > 0 after the remaining probability mass is negligible.
    active = ((u > 0) & (mass > 1e-18)).nonzero()[0]
    if active.size:
        counts[active] += _invert_cdf(
            u[active], mass[active], numerator[active], decrement[active], stop
        )
    return counts


def build_poisson_envelope(mean: Array) -> Envelope:
    """Return the PTRS envelope with safety factors; the published bounds fail by up to 0.6%."""
    b = 0.931 + 2.53 * np.sqrt(mean)
    scale = 1.01 * (1.1239 + 1.1328 / (b - 3.4))
    squeeze = 0.98 * (0.9277 - 3.6224 / (b - 2))
    return Envelope(0.02483 * b - 0.059, b, mean + 0.43, scale, squeeze)


def build_binomial_envelope(trials: Array, p: Array) -> Envelope:
    """Return the BTRS envelope, with the PMF at the mode bounded via the normal density."""
    mean = trials * p
    b = 1.15 + 2.53 * np.sqrt(mean * (1 - p))
    scale = 1.129 + 2.035 / b
    return Envelope(0.0248 * b + 0.01 * p - 0.0873, b, mean + 0.5, scale, 0.92 - 4.2 / b)


def _propose_poisson(states: UInt64Array, mean: Array) -> tuple[Array, Mask]:
    counts, rejected, undecided, height = _propose_count(states, build_poisson_envelope(mean))
    rejected[undecided] = np.log(height) > _compute_log_pmf(counts[undecided], mean[undecided])
    return counts, rejected


def _propose_binomial(states: UInt64Array, trials: Array, p: Array) -> tuple[Array, Mask]:
    counts, rejected, undecided, height = _propose_count(states, build_binomial_envelope(trials, p))
    k, n = counts[undecided], trials[undecided]
    mean = n * p[undecided]
    # Poisson(k) Poisson(n - k) sqrt(2 pi n) is the binomial PMF times a constant within 0.4% of 1.
    log_masses = _compute_log_pmf(np.concatenate([k, n - k]), np.concatenate([mean, n - mean]))
    height /= np.sqrt(2 * np.pi * n)
    rejected[undecided] = np.log(height) > log_masses[: len(k)] + log_masses[len(k) :]
    return counts, rejected


def _propose_count(states: UInt64Array, envelope: Envelope) -> tuple[Array, Mask, Indices, Array]:
    """Return candidates, the mask and indices of those outside the squeeze, and their thresholds.

    A candidate outside the squeeze is accepted if its PMF is at least its threshold.
    """
    u = to_uniform(states)
    u -= 0.5
    v = derive_uniform(states, _HEIGHT_SALT)
    margin = 0.5 - np.abs(u)
    factor = envelope.a / margin
    counts = factor + factor
    counts += envelope.b
    counts *= u
    counts += envelope.centre
    outside = (margin < SQUEEZE_MARGIN) | (v > envelope.squeeze)
    undecided = outside.nonzero()[0]
    factor /= margin
    factor += envelope.b
    v *= envelope.scale
    v /= factor
    return np.floor(counts, out=counts), outside, undecided, v[undecided]


def _compute_log_pmf(k: Array, mean: Array) -> Array:
    """Return the Poisson log PMF at integer `k`. Loader's form avoids cancellation at large `k`."""
    log_mass = k * np.log(mean) - mean - _LOG_FACTORIALS.take(k.astype(np.intp), mode="clip")
    large = (k >= len(_LOG_FACTORIALS)).nonzero()[0]
    if large.size:
        j = k[large]
        log_kernel = -compute_deviance(j, mean[large]) - compute_stirling_error(j)
        log_mass[large] = log_kernel - np.log(2 * np.pi * j) / 2
    log_mass[k < 0] = -np.inf
    return np.asarray(log_mass)
