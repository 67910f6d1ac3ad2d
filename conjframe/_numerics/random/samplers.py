"""Exact samplers: pure functions of streams and parameters that return one draw per stream.

A parameter has one value per stream, or one per row of the streams from `Streams.repeat_rows`.
Thresholds between algorithms avoid round numbers, at which a one-ulp change in a parameter would
give an unrelated draw.
"""

import numpy as np
from scipy.special import expit

from conjframe._core.arrays import Array, Indices, Mask, UInt64Array
from conjframe._numerics.random import rejection
from conjframe._numerics.random.discrete import generate_binomial, generate_poisson
from conjframe._numerics.random.rejection import derive_uniform, repeat_per_draw, take_draws
from conjframe._numerics.random.streams import Streams
from conjframe._numerics.random.ziggurat import LAYER_COUNT, propose_normal
from conjframe._runtime.hashing import make_salt, mix_bits

SHAPE_THRESHOLD = 0.7390851

_UNUSED_BITS = (LAYER_COUNT - 1) * LAYER_COUNT
_ACCEPT_SALT = make_salt("accept")
_SHRINK_SALT = make_salt("shrink")
_SECOND_GAMMA_SALT = make_salt("second gamma")


def draw_uniform(streams: Streams) -> Array:
    """Draw from the uniform distribution on the open interval (0, 1)."""
    return rejection.to_uniform(streams.state)


def draw_normal(streams: Streams) -> Array:
    """Draw from the standard normal distribution."""
    return rejection.sample_by_rejection(propose_normal, streams.state)


def draw_gamma(streams: Streams, shape: Array) -> Array:
    """Draw from Gamma(`shape`, rate 1)."""
    values, small, log_factors = _draw_gamma_factors(streams.state, shape)
    values[small] *= np.exp(log_factors)
    return values


def draw_log_gamma(streams: Streams, shape: Array) -> Array:
    """Return the log of the result of `draw_gamma`, also where that result underflows."""
    values, small, log_factors = _draw_gamma_factors(streams.state, shape)
    np.log(values, out=values)
    values[small] += log_factors
    return values


def draw_beta(streams: Streams, a: Array, b: Array) -> Array:
    """Draw from Beta(a, b) as X / (X + Y), for X ~ Gamma(a) and Y ~ Gamma(b)."""
    size, longer = len(streams), max(a, b, key=len)
    pairs = Streams(np.concatenate([streams.state, mix_bits(streams.state, _SECOND_GAMMA_SALT)]))
    shapes = np.concatenate([repeat_per_draw(a, longer), repeat_per_draw(b, longer)])
    x, y = draw_gamma(pairs, shapes).reshape(2, size)
    values = 1 / (1 + y / x)  # x + y could overflow
    underflowed = (np.minimum(x, y, out=y) < 1e-300).nonzero()[0]
    if underflowed.size:
        both = np.concatenate([underflowed, underflowed + size])
        logs = draw_log_gamma(pairs[both], take_draws(shapes, 2 * size, both)).reshape(2, -1)
        values[underflowed] = expit(logs[0] - logs[1])
    return values


def draw_binomial(streams: Streams, trials: Array, p: Array) -> Array:
    """Draw from Binomial(`trials`, `p`). The result is NaN unless `trials` is an integer."""
    is_valid = (trials >= 0) & (trials < np.inf) & (trials == np.floor(trials))
    trials = repeat_per_draw(np.where(is_valid, trials, np.nan), streams)
    p = repeat_per_draw(np.where((p >= 0) & (p <= 1), p, np.nan), streams)
    return generate_binomial(streams.state, trials, p)


def draw_poisson(streams: Streams, mean: Array) -> Array:
    """Draw from Poisson(`mean`). An infinite mean gives infinity."""
    mean = repeat_per_draw(np.where(mean >= 0, mean, np.nan), streams)
    return generate_poisson(streams.state, mean)


def draw_von_mises(streams: Streams, kappa: Array) -> Array:
    """Draw an angle in [-pi, pi] with mean direction 0 and concentration `kappa`."""
    kappa = np.where((kappa >= 0) & (kappa < np.inf), kappa, np.nan)
    return rejection.sample_by_rejection(_propose_von_mises, streams.state, kappa)


def _draw_gamma_factors(states: UInt64Array, shape: Array) -> tuple[Array, Indices, Array]:
    """Draw the factors of Gamma(a) = Gamma(a + 1) * U**(1 / a), which is used for small shapes.

    Returns the gamma factors, the indices of the draws with a small shape, and log(U) / a at those
    indices.
    """
    shape = np.where((shape > 0) & (shape < np.inf), shape, np.nan)
    is_small = shape < SHAPE_THRESHOLD
    values = rejection.sample_by_rejection(_propose_gamma, states, shape + is_small - 1 / 3)
    if not is_small.any():
        return values, np.empty(0, np.intp), np.empty(0)
    small = is_small.repeat(len(states) // len(shape)).nonzero()[0]
    log_u = np.log(derive_uniform(states.take(small), _SHRINK_SALT))
    return values, small, log_u / take_draws(shape, len(states), small)


def _propose_gamma(states: UInt64Array, d: Array) -> tuple[Array, Mask]:
    """Propose d (1 + t)**3, with t ~ Normal(0, 1 / 9d), d = shape - 1/3 (Marsaglia, Tsang 2000).

    The acceptance probability is exp(-loss), where loss = 3d (t - t**2/2 + t**3/3 - log(1 + t)).
    Since loss <= 3d t**4 / 4 min(1, 1 + t), the first ten bits of a uniform variate decide most
    candidates.
    """
    size = len(states)
    buffers = rejection.allocate_buffers(size, 9)
    x, rejected = propose_normal(states, buffers)
    t, root, coarse, squeeze, sd = buffers[1][4:]
    sd = np.multiply(9, d, out=sd[: len(d)])
    np.multiply(x, repeat_per_draw(np.divide(1, np.sqrt(sd, out=sd), out=sd), states), out=t)
    np.add(t, 1, out=root)
    coarse[:] = np.bitwise_and(states.view(np.int64), _UNUSED_BITS, out=squeeze.view(np.int64))
    np.minimum(root, 1, out=squeeze)
    squeeze *= coarse
    x *= t
    x *= x
    x *= LAYER_COUNT**2 / 12
    undecided = (x > squeeze).nonzero()[0]
    if undecided.size:
        fine = derive_uniform(states[undecided], _ACCEPT_SALT)
        u = (coarse[undecided] / LAYER_COUNT + fine) / LAYER_COUNT
        s = np.maximum(t[undecided], -1)
        loss = 3 * take_draws(d, size, undecided) * (s * (1 + s * (s / 3 - 0.5)) - np.log1p(s))
        rejected[undecided] |= 1 - u >= np.exp(-loss)
    values = np.multiply(root, root, out=x)
    values *= root
    values *= repeat_per_draw(d, states)
    return values, rejected


def _propose_von_mises(states: UInt64Array, kappa: Array) -> tuple[Array, Mask]:
    """Propose from the wrapped Cauchy envelope of Best and Fisher (1979).

    The formulas use half angles to avoid cancellation.
    """
    offset = 0.5 + 0.25 / (np.hypot(0.5, kappa) + kappa)
    scale = np.sqrt(0.5 * offset / (0.5 * offset + kappa))
    tangent = np.tan(np.pi * (rejection.to_uniform(states) - 0.5)) * repeat_per_draw(scale, states)
    versine = 2 * tangent**2 / (1 + tangent**2)
    c = repeat_per_draw(offset, states) + repeat_per_draw(kappa, states) * versine
    return 2 * np.arctan(tangent), derive_uniform(states, _ACCEPT_SALT) > c * np.exp(1 - c)
