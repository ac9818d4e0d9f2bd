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

NUDGE = 2e-3  # of a state, for a derivative
WIDE_NUDGE = 0.05  # for Newton's method, which must tell a slow mode's slope from rounding
ROUNDING = 2e-5  # a state that moves less than this stands still
SAME_STATE = 0.02  # states this close count as one
MARGINAL = 1e-3  # an eigenvalue this close to the unit circle counts as on it
LEAST_CHAOS = 0.01  # the least exponent that counts as positive
LEAST_GROWTH = 1e-6  # of a nudge in one step: a saturated unit forgets a nudge entirely
DIVERGED = 1e12  # a state this large is not coming back
SETTLING_STEPS, SOLVER_STEPS, NEWTON_STEPS = 500, 40, 10  # in the search for fixed points
LEAST_DAMPING = 1e-12
FARTHEST = 1e6  # the largest state that it follows
JACOBIAN_ENTRIES = 2**20  # searches run side by side until their Jacobians have this many


class FixedPoint(NamedTuple):
    """A state that a map leaves unchanged.

    Attributes:
        state: (size,).
        kind: "stable", "unstable", "saddle" or "marginal".
        eigenvalues: Those of the Jacobian there, largest first.
        time_constants: −1 / ln|λ| for each, in steps. It is negative along a direction that grows.
    """

    state: np.ndarray
    kind: str
    eigenvalues: np.ndarray
    time_constants: np.ndarray


class Attractor(NamedTuple):
    """Where some starts end up.

    Attributes:
        kind: "fixed point", "limit cycle", "chaotic" or, if the state still drifts or has diverged,
            "unsettled".
        period: A cycle's steps, or its strongest rhythm if it never repeats exactly. Otherwise NaN.
        exponent: The largest Lyapunov exponent, per step.
        orbit: (steps, size) states on it.
        starts: The indices of the starts that end up here.
    """

    kind: str
    period: float
    exponent: float
    orbit: np.ndarray
    starts: list[int]


def _checked_starts(starts: ArrayLike) -> np.ndarray:
    states = np.array(starts, np.float64)
    if states.ndim != 2 or not states.size or not np.isfinite(states).all():
        raise ValueError(f"starts must be finite, of shape (n, size), got shape {states.shape}")
    return states


def _jacobians(step: Map, states: np.ndarray, nudge: float = NUDGE) -> np.ndarray:
    n, size = states.shape
    nudged = states[:, None, None] + nudge * np.stack([np.eye(size), -np.eye(size)])
    after = np.asarray(step(nudged.reshape(-1, size), 0), np.float64).reshape(n, 2, size, size)
    return (after[:, 0] - after[:, 1]).transpose(0, 2, 1) / (2 * nudge)


def fixed_points(step: Map, starts: ArrayLike) -> list[FixedPoint]:
    """Search for the states at which f(x, 0) = x.

    Args:
        step: The map f, as from `driven` or `closed_loop`.
        starts: (n, size) states. The search also starts from where they are 500 steps later.

    Returns:
        The distinct points that it finds. Others may exist.

    Raises:
        ValueError: If the starts are not finite, or have the wrong shape.
    """
    states = later = _checked_starts(starts)
    with np.errstate(all="ignore"):
        for _ in range(SETTLING_STEPS):
            later = step(later, 0)
    later = np.asarray(later, np.float64)[(abs(later) < FARTHEST).all(axis=1)]
    # Along a very slow mode the way to a point may raise the residual, which stops a damped search.
    by_newton, has_arrived = _solve(step, later, is_damped=False)
    ends, is_fixed = _solve(step, np.vstack([states, later[~has_arrived]]), is_damped=True)
    found: list[FixedPoint] = []
    for state in np.vstack([ends[is_fixed], by_newton[has_arrived]]):
        if all(abs(state - point.state).max() > SAME_STATE for point in found):
            found.append(_classified(state, _jacobians(step, state[None])[0]))
    return found


def _solve(step: Map, starts: np.ndarray, *, is_damped: bool) -> tuple[np.ndarray, np.ndarray]:
    """Move each start towards f(x) − x = 0, by Levenberg-Marquardt or else by Newton's method.

    Returns:
        Where each ends, and whether that is a fixed point.
    """
    ends, is_fixed = starts.copy(), np.zeros(len(starts), bool)
    at_once = max(1, JACOBIAN_ENTRIES // starts.shape[1] ** 2)
    for first in range(0, len(starts), at_once):
        group = slice(first, first + at_once)
        is_fixed[group] = _descend(step, ends[group], is_damped)
    return ends, is_fixed


def _descend(step: Map, states: np.ndarray, is_damped: bool) -> np.ndarray:
    """`_solve` for states that move in place, side by side. It returns which have arrived."""
    residuals, identity = step(states, 0) - states, np.eye(states.shape[1])
    damping = np.full(len(states), 1e-2 if is_damped else LEAST_DAMPING)
    last_move = np.full(len(states), np.inf)

    def has_arrived() -> np.ndarray:
        return (abs(residuals).max(axis=1) < ROUNDING) & (last_move < SAME_STATE / 10)

    for _ in range(SOLVER_STEPS if is_damped else NEWTON_STEPS):
        active = np.flatnonzero(~has_arrived() & (damping < 1e3))
        if not len(active):
            break
        slopes = _jacobians(step, states[active], NUDGE if is_damped else WIDE_NUDGE) - identity
        normal = slopes.mT @ slopes + damping[active, None, None] * identity
        moves = np.linalg.solve(normal, -slopes.mT @ residuals[active, :, None])[..., 0]
        last_move[active] = abs(moves).max(axis=1)
        tried = states[active] + moves
        new_residuals = step(tried, 0) - tried
        better = (new_residuals**2).sum(axis=1) < (residuals[active] ** 2).sum(axis=1)
        if not is_damped:
            better = (abs(tried) + abs(new_residuals) < FARTHEST).all(axis=1)
        states[active[better]], residuals[active[better]] = tried[better], new_residuals[better]
        damping[active] = np.maximum(damping[active] * np.where(better, 0.1, 10), LEAST_DAMPING)
    return has_arrived()


def _classified(state: np.ndarray, jacobian: np.ndarray) -> FixedPoint:
    eigenvalues = np.linalg.eigvals(jacobian)
    eigenvalues = eigenvalues[np.argsort(-abs(eigenvalues))]
    sizes, kind = abs(eigenvalues), "marginal"
    if sizes[0] < 1 - MARGINAL:
        kind = "stable"
    elif sizes[0] > 1 + MARGINAL:
        kind = "saddle" if sizes[-1] < 1 - MARGINAL else "unstable"
    with np.errstate(divide="ignore"):
        return FixedPoint(state, kind, eigenvalues, -1 / np.log(sizes))


def _follow(step: Map, starts: ArrayLike, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """After `steps` to settle, `steps` more: their (n, steps, size) states, and the exponents."""
    states, steps = _checked_starts(starts), check_int("steps", steps, 16)
    random = np.random.default_rng(0).normal(size=states.shape)
    directions = first_directions = random / np.linalg.norm(random, axis=1, keepdims=True)
    orbits, log_growth = np.empty((len(states), steps, states.shape[1])), np.zeros(len(states))
    with np.errstate(all="ignore"):
        for t in range(2 * steps):
            # float32 would round a nudge of the usual size away from a large state.
            nudge = NUDGE * np.maximum(1, abs(states).max(axis=1, keepdims=True) / 16)
            stacked = np.vstack([states, states + nudge * directions, states - nudge * directions])
            states, ahead, behind = np.split(np.asarray(step(stacked, t), np.float64), 3)
            directions = (ahead - behind) / (2 * nudge)
            growth = np.linalg.norm(directions, axis=1, keepdims=True)
            directions = np.where(growth > LEAST_GROWTH, directions / growth, first_directions)
            if t >= steps:
                orbits[:, t - steps] = states
                log_growth += np.log(np.maximum(growth[:, 0], LEAST_GROWTH))
    return orbits, log_growth / steps


def lyapunov(step: Map, starts: ArrayLike, steps: int = 1000) -> np.ndarray:
    """Measure the largest Lyapunov exponent: the mean log growth of a small nudge, per step.

    Args:
        step: The map f, as from `driven` or `closed_loop`.
        starts: (n, size) states.
        steps: How many to settle for, and then how many to measure over. At least 16.

    Returns:
        (n,) exponents. A positive one means chaos.

    Raises:
        ValueError: If the starts are not finite or have the wrong shape, or `steps` is too few.
    """
    return _follow(step, starts, steps)[1]


def attractors(step: Map, starts: ArrayLike, steps: int = 1000) -> list[Attractor]:
    """Name where each start ends up, and group the starts that end up in one place.

    Args:
        step: The map f, as from `closed_loop`, or from `driven` with a constant or periodic input.
        starts: (n, size) states.
        steps: How many to settle for, and then how many to watch. At least 16. Periods up to a
            third of it are found.

    Returns:
        The distinct attractors.

    Raises:
        ValueError: If the starts are not finite or have the wrong shape, or `steps` is too few.
    """
    orbits, exponents = _follow(step, starts, steps)
    found: list[Attractor] = []
    for start, (orbit, exponent) in enumerate(zip(orbits, exponents, strict=True)):
        kind, period = _kind_and_period(orbit, exponent)
        new = Attractor(kind, period, float(exponent), orbit, [start])
        if known := [old for old in found if _is_same(old, new)]:
            known[0].starts.append(start)
        else:
            found.append(new)
    return found


def _kind_and_period(orbit: np.ndarray, exponent: float) -> tuple[str, float]:
    if not (abs(orbit) < DIVERGED).all():
        return "unsettled", np.nan
    early_extent, late_extent = (np.ptp(half, axis=0).max() for half in np.array_split(orbit, 2))
    if late_extent < 10 * ROUNDING:
        return "fixed point", np.nan
    if exponent > LEAST_CHAOS:
        return "chaotic", np.nan
    is_shrinking, is_growing = late_extent <= 0.9 * early_extent, early_extent <= 0.9 * late_extent
    if is_shrinking:
        return "unsettled", np.nan
    if period := _exact_period(orbit, late_extent):
        return "limit cycle", float(period)
    rhythm = _strongest_rhythm(orbit)
    if is_growing or rhythm > len(orbit) / 3:
        return "unsettled", np.nan
    return "limit cycle", rhythm


def _exact_period(orbit: np.ndarray, extent: float) -> int | None:
    """The fewest steps, above one, after which the orbit's last third repeats without drifting."""
    tolerance, tail = 1e-3 * extent + ROUNDING, orbit[-(len(orbit) // 3) :]
    distances_to_end = abs(tail[-2::-1] - tail[-1]).max(axis=1)
    for period in 1 + np.flatnonzero(distances_to_end < tolerance):
        repeats = abs(orbit[period:] - orbit[:-period])[-len(tail) :].max() < tolerance
        drift = abs(orbit[-1] - orbit[(len(orbit) - 1) % period]).max()
        if period > 1 and repeats and drift < 0.1 * extent:
            return int(period)
    return None


def _strongest_rhythm(orbit: np.ndarray) -> float:
    """The period, in steps, of the highest peak in the spectrum of the unit that varies most."""
    unit = orbit[:, orbit.var(axis=0).argmax()]
    padded_length = 64 * len(orbit)  # for a fine grid of frequencies
    spectrum = abs(np.fft.rfft((unit - unit.mean()) * np.hanning(len(orbit)), padded_length))
    return padded_length / max(1, int(spectrum.argmax()))


def _is_same(old: Attractor, new: Attractor) -> bool:
    if old.kind != new.kind or old.kind == "unsettled":
        return old.kind == new.kind
    # An orbit that never repeats exactly has gaps between its states.
    slack = 0 if old.period % 1 == 0 else 0.1 * np.ptp(old.orbit, axis=0).max()
    nearest = abs(old.orbit - new.orbit[-1]).max(axis=1).min()
    return bool(nearest < SAME_STATE + slack)
