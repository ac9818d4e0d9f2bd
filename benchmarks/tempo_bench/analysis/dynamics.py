"""Fixed points, attractors and Lyapunov exponents of a map x ← f(x, t).

Derivatives are central differences, so any function of (n, size) states will do. The networks
compute in float32, which makes an eigenvalue or an exponent good to about 0.001.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tempo_env.util.checks import check_int

Map = Callable[[np.ndarray, int], np.ndarray]

NUDGE = 2e-3
STILL = 2e-5  # a step this short is rounding
SAME = 0.02  # states this close are one
MARGIN = 1e-3  # of an eigenvalue's size round 1
CHAOS = 0.01  # the least exponent that counts as positive
FLOOR = 1e-6  # of one step's growth: a saturated unit forgets a nudge entirely


class FixedPoint(NamedTuple):
    """`kind` is "stable", "unstable", "saddle" or "marginal". Eigenvalues come largest first.

    `time_constants` are −1 / ln|λ| in steps, and negative along directions that grow.
    """

    state: np.ndarray
    kind: str
    eigenvalues: np.ndarray
    time_constants: np.ndarray


class Attractor(NamedTuple):
    """Where some of the `starts` (their indices) end up.

    `kind` is "fixed point", "limit cycle", "chaotic" or, if it still drifts or has diverged,
    "unsettled". A cycle that never repeats exactly has its strongest rhythm as its `period`.
    """

    kind: str
    period: float
    exponent: float
    orbit: np.ndarray
    starts: list[int]


def _states(starts: ArrayLike) -> np.ndarray:
    states = np.array(starts, np.float64)
    if states.ndim != 2 or not states.size or not np.isfinite(states).all():
        raise ValueError(f"starts must be finite, of shape (n, size), got shape {states.shape}")
    return states


def _jacobians(step: Map, states: np.ndarray) -> np.ndarray:
    n, size = states.shape
    nudged = states[:, None, None] + NUDGE * np.stack([np.eye(size), -np.eye(size)])
    after = np.asarray(step(nudged.reshape(-1, size), 0), np.float64).reshape(n, 2, size, size)
    return (after[:, 0] - after[:, 1]).transpose(0, 2, 1) / (2 * NUDGE)


def fixed_points(step: Map, starts: ArrayLike) -> list[FixedPoint]:
    """The distinct solutions of f(x, 0) = x that Levenberg-Marquardt finds from these states.

    It also starts from where they are 500 steps later. Others may exist.
    """
    states = later = _states(starts)
    with np.errstate(all="ignore"):
        for _ in range(500):
            later = step(later, 0)
    states = np.vstack([states, later[(abs(later) < 1e6).all(axis=1)]])
    gaps, damping = step(states, 0) - states, np.full(len(states), 1e-2)
    identity, remaining = np.eye(states.shape[1]), np.full(len(states), np.inf)
    for _ in range(40):
        settled = (abs(gaps).max(axis=1) < STILL) & (remaining < SAME / 10)
        if not len(going := np.flatnonzero(~settled & (damping < 1e3))):
            break
        slopes = _jacobians(step, states[going]) - identity
        normal = slopes.mT @ slopes + damping[going, None, None] * identity
        moves = np.linalg.solve(normal, -slopes.mT @ gaps[going, :, None])[..., 0]
        tried, remaining[going] = states[going] + moves, abs(moves).max(axis=1)
        new_gaps = step(tried, 0) - tried
        better = (new_gaps**2).sum(axis=1) < (gaps[going] ** 2).sum(axis=1)
        states[going[better]], gaps[going[better]] = tried[better], new_gaps[better]
        damping[going] = np.maximum(damping[going] * np.where(better, 0.1, 10), 1e-9)
    found: list[FixedPoint] = []
    for state in states[(abs(gaps).max(axis=1) < STILL) & (remaining < SAME / 10)]:
        if all(abs(state - point.state).max() > SAME for point in found):
            found.append(_classified(state, _jacobians(step, state[None])[0]))
    return found


def _classified(state: np.ndarray, jacobian: np.ndarray) -> FixedPoint:
    eigenvalues = np.linalg.eigvals(jacobian)
    eigenvalues = eigenvalues[np.argsort(-abs(eigenvalues))]
    sizes, kind = abs(eigenvalues), "marginal"
    if sizes[0] < 1 - MARGIN:
        kind = "stable"
    elif sizes[0] > 1 + MARGIN:
        kind = "saddle" if sizes[-1] < 1 - MARGIN else "unstable"
    with np.errstate(divide="ignore"):
        return FixedPoint(state, kind, eigenvalues, -1 / np.log(sizes))


def _follow(step: Map, starts: ArrayLike, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """After `steps` to settle, `steps` more: their (n, steps, size) states, and the exponents."""
    states, steps = _states(starts), check_int("steps", steps, 16)
    first = np.random.default_rng(0).normal(size=states.shape)
    directions = first = first / np.linalg.norm(first, axis=1, keepdims=True)
    orbits, growth = np.empty((len(states), steps, states.shape[1])), np.zeros(len(states))
    with np.errstate(all="ignore"):
        for t in range(2 * steps):
            nudge = NUDGE * np.maximum(1, abs(states).max(axis=1, keepdims=True) / 16)
            both = [states, states + nudge * directions, states - nudge * directions]
            states, ahead, behind = np.split(np.float64(1) * step(np.vstack(both), t), 3)
            directions = (ahead - behind) / (2 * nudge)
            lengths = np.linalg.norm(directions, axis=1, keepdims=True)
            directions = np.where(lengths > FLOOR, directions / lengths, first)
            if t >= steps:
                orbits[:, t - steps] = states
                growth += np.log(np.maximum(lengths[:, 0], FLOOR))
    return orbits, growth / steps


def lyapunov(step: Map, starts: ArrayLike, steps: int = 1000) -> np.ndarray:
    """The largest exponent from each start, per step: the mean log growth of a small nudge."""
    return _follow(step, starts, steps)[1]


def attractors(step: Map, starts: ArrayLike, steps: int = 1000) -> list[Attractor]:
    """Name where each start ends up, and group the starts that end up in one place.

    It finds periods up to a third of `steps`. Drive the map with a constant or periodic input.
    """
    found: list[Attractor] = []
    for i, (orbit, exponent) in enumerate(zip(*_follow(step, starts, steps), strict=True)):
        new = Attractor(*_named(orbit, exponent), float(exponent), orbit, [i])
        if known := [old for old in found if _alike(old, new)]:
            known[0].starts.append(i)
        else:
            found.append(new)
    return found


def _named(orbit: np.ndarray, exponent: float) -> tuple[str, float]:
    if not (abs(orbit) < 1e12).all():
        return "unsettled", np.nan
    early, late = (np.ptp(half, axis=0).max() for half in np.array_split(orbit, 2))
    if late < 10 * STILL:
        return "fixed point", np.nan
    if late > 0.9 * early:
        tolerance, last = 1e-3 * late + STILL, orbit[-(len(orbit) // 3) :]
        for period in 1 + np.flatnonzero(abs(last[-2::-1] - last[-1]).max(axis=1) < tolerance):
            if abs(orbit[period:] - orbit[:-period])[-len(last) :].max() < tolerance:
                drift = abs(orbit[-1] - orbit[(len(orbit) - 1) % period]).max()
                if period > 1 and drift < 0.1 * late and exponent < CHAOS:
                    return "limit cycle", float(period)
    if exponent > CHAOS:
        return "chaotic", np.nan
    widest = orbit[:, orbit.var(axis=0).argmax()]
    padded = 64 * len(orbit)
    power = abs(np.fft.rfft((widest - widest.mean()) * np.hanning(len(orbit)), padded))
    rhythm = padded / max(1, int(power.argmax()))
    steady = rhythm <= len(orbit) / 3 and 0.9 * early < late < early / 0.9
    return ("limit cycle", rhythm) if steady else ("unsettled", np.nan)


def _alike(old: Attractor, new: Attractor) -> bool:
    if old.kind != new.kind or old.kind == "unsettled":
        return old.kind == new.kind
    nearest = abs(old.orbit - new.orbit[-1]).max(axis=1).min()
    return bool(nearest < SAME + 0.1 * np.ptp(old.orbit, axis=0).max() * (old.period % 1 != 0))
