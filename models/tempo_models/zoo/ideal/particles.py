"""The observer's hypotheses: what they are, and how they are drawn and thinned."""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.compiled import inline, subroutine
from tempo_env.dynamics.automaton import between, wrap
from tempo_env.dynamics.randomness import uniform
from tempo_env.dynamics.world import FREE, World
from tempo_env.tasks.conditions import SENSOR_RANGE
from tempo_models.zoo.ideal.region import measure, relative_density, triangle_area, triangle_point

# One hypothesis: a shape, a speed and a place along the shape. `region.py` explains a and b.
PARTICLE = np.dtype(
    [
        ("weight", "f8"),
        ("position", "f8"),  # in steps
        ("step_length", "f8"),  # in laps
        ("a", "f8"),  # with a region, the means of a and b
        ("b", "f8"),
        ("offset", "f8"),  # how far along its piece of outline it is
        ("height", "f8"),  # of the outline there
        ("reading", "f8"),  # what a straight ray would read, before noise
        ("piece", "u4"),
        ("shape", "u4"),
        ("region", "u4"),  # an index into the cloud's regions
        ("row", "u4"),  # an index into the cloud's aimed readings
        ("label", "i4"),
        ("steps", "i4"),  # per lap
        ("left", "i4"),  # steps until its presentation ends
        ("presentation", "i4"),
    ],
    align=True,
)

# Which of scale, distance and size a region spans. If all three vary, each particle draws a scale.
NO_REGIONS, SCALE_ALONE, DISTANCE_AND_SIZE, SCALE_AND_DISTANCE, SCALE_AND_SIZE = range(5)

STATE = np.dtype(
    [
        ("count", "i8"),  # of particles in use
        ("regions", "i8"),  # in use
        ("side", "i8"),  # which of the cloud's two copies holds them
        ("draws", "i8"),  # how many random numbers have been used
        ("seen", "i8"),  # how many readings have been taken in
        ("angle", "f8"),  # the sensor's two controls for the coming reading
        ("away", "f8"),
    ]
)

QUIET = 0.02  # sensor noise below this is finer than the particles can follow

_THIN = 1e-8  # a fixed condition is a range this narrow, so that every region has an area


class Plan(NamedTuple):
    """The filter's sizes and settings, which stay the same through an episode.

    Attributes:
        key: Names the filter's sequence of random numbers.
        particles: How many particles resampling leaves.
        copies: How many particles each combination of shape, speed and start begins with.
        cohort: How many particles that makes, at the start of a presentation.
        region_axes: Which conditions the regions span, or NO_REGIONS.
        resolution: Positions closer than this many steps are not told apart by one sensor.
        slack: How far each of several sensors may be off, beyond its noise.
        fewest: The fewest effective particles that may decide between labels, or 0 for any.
        is_last: Whether no larger plan follows. The filter then starts afresh at a reading that no
            particle fits, and ignores that reading if the task cannot give it at all.
    """

    key: np.uint64
    particles: int
    copies: int
    cohort: int
    region_axes: int
    resolution: float
    slack: float
    fewest: int
    is_last: bool


class Cloud(NamedTuple):
    """The particles and their regions, each twice over so that resampling can copy across.

    Attributes:
        state: One STATE record.
        particles: PARTICLE records, (2, capacity).
        regions: REGION records, (2, capacity), or (2, 1) if the plan has none.
        aimed: What tilted or shifted rays would read before noise, (capacity, channels).
        scratch: Room for cutting a region, (2 × MAX_CORNERS, 2).
        counts: Room for choosing controls, (labels + 1, BINS + 1).
    """

    state: Any
    particles: Any
    regions: Any
    aimed: Any
    scratch: Any
    counts: Any


@inline
def draw(plan: Plan, cloud: Cloud) -> Any:
    """The filter's next draw from U[0, 1)."""
    cloud.state[0].draws += 1
    return uniform(plan.key, cloud.state[0].draws)


@inline
def region_of(cloud: Cloud, particle: Any) -> Any:
    """A particle's REGION record. The plan must have regions."""
    return cloud.regions[cloud.state[0].side, particle.region]


@inline
def draw_point(plan: Plan, cloud: Cloud, region: Any) -> tuple[float, float]:
    """Draw (a, b) from a region's density, by rejecting some uniform draws from its polygon."""
    densest = 1.0
    for i in range(region.corners):
        densest = max(densest, relative_density(region, region.a[i], region.b[i]))
    while True:
        triangle, area = 1, draw(plan, cloud) * region.area - triangle_area(region, 1)
        while area > 0 and triangle < region.corners - 2:
            triangle += 1
            area -= triangle_area(region, triangle)
        first, second = draw(plan, cloud), draw(plan, cloud)
        if first + second > 1:
            first, second = 1 - first, 1 - second
        a, b = triangle_point(region, triangle, first, second)
        rejected = draw(plan, cloud) * densest > relative_density(region, a, b)
        if not rejected:
            return a, b


@inline
def _widened(ends: Any, second: bool) -> Any:
    return ends[1] * (1 + _THIN) if second else ends[0] * (1 - _THIN)


@subroutine
def _start_region(world: World, plan: Plan, cloud: Cloud, particle: Any) -> None:
    """Give a particle the prior over (a, b): a region, or a point if nothing varies."""
    rules, state, axes = world.rules[0], cloud.state[0], plan.region_axes
    own = world.shapes[particle.shape].size
    sizes = (own, own) if rules.size[0] == FREE else (rules.size[0], rules.size[1])
    scale, distance, size = between(rules.scale, draw(plan, cloud)), rules.distance[0], sizes[0]
    if axes == NO_REGIONS:
        particle.a, particle.b = scale / SENSOR_RANGE * distance, scale / SENSOR_RANGE * size / own
        return
    scales = (rules.scale[0], rules.scale[1])
    if axes in (SCALE_AND_DISTANCE, SCALE_AND_SIZE):
        # Here (a, b) has the density 1 / scale, which becomes a random cut as in `likelihood.py`.
        scales = (scales[0], min(scale / draw(plan, cloud), scales[1]))
    particle.region = state.regions
    state.regions += 1
    region = region_of(cloud, particle)
    region.corners, region.slope_a, region.slope_b = 4, 0.0, 0.0
    for corner in range(4):
        right, upper = corner in (1, 2), corner >= 2
        if axes != DISTANCE_AND_SIZE:
            scale = _widened(scales, right)
        if axes in (DISTANCE_AND_SIZE, SCALE_AND_DISTANCE):
            distance = _widened(rules.distance, upper)
        if axes in (DISTANCE_AND_SIZE, SCALE_AND_SIZE):
            size = _widened(sizes, right if axes == DISTANCE_AND_SIZE else upper)
        region.a[corner] = scale / SENSOR_RANGE * distance
        region.b[corner] = scale / SENSOR_RANGE * size / own
        if axes == SCALE_ALONE and upper:  # a strip of even width, so that its density is even
            region.a[corner] += _THIN * scales[0] / SENSOR_RANGE * distance
    measure(region)
    particle.a, particle.b = region.centre_a, region.centre_b


@subroutine
def spawn(world: World, plan: Plan, cloud: Cloud, mass: float, presentation: int) -> None:
    """Add a cohort of particles, which covers every shape, speed and start.

    Args:
        world: The packed task.
        plan: The filter's sizes.
        cloud: Where to add them. It must have room for `plan.cohort` more.
        mass: Their total weight.
        presentation: Which of the episode's presentations they begin, counting from 0.
    """
    rules, state, labels = world.rules[0], cloud.state[0], len(world.first_shape) - 1
    for label in range(labels):
        first, end = world.first_shape[label], world.first_shape[label + 1]
        for shape in range(first, end):
            for steps in world.steps:
                starts = plan.copies * (1 if rules.phase[0] == rules.phase[1] != FREE else steps)
                for start in range(starts):
                    particle = cloud.particles[state.side, state.count]
                    state.count += 1
                    particle.weight = mass / (labels * (end - first) * len(world.steps) * starts)
                    particle.label, particle.shape = label, shape
                    particle.steps, particle.step_length = steps, 1 / steps
                    particle.left = rules.budget or steps
                    particle.presentation = presentation
                    particle.position = start // plan.copies
                    if rules.phase[0] != FREE:
                        phase = between(rules.phase, (start + draw(plan, cloud)) / starts)
                        particle.position = wrap(phase * steps, steps)
                    _start_region(world, plan, cloud, particle)


@subroutine
def resample(plan: Plan, cloud: Cloud, count: int) -> None:
    """Systematic resampling to `count` equal particles. Their order stratifies it."""
    state = cloud.state[0]
    old, new = cloud.particles[state.side], cloud.particles[1 - state.side]
    total = 0.0
    for i in range(state.count):
        total += old[i].weight
    made, due = 0, draw(plan, cloud)
    for i in range(state.count):
        due += old[i].weight * (count / total)
        while due >= 1 and made < count:
            new[made] = old[i]
            new[made].weight = total / count
            if plan.region_axes != NO_REGIONS:
                cloud.regions[1 - state.side, made] = region_of(cloud, old[i])
                new[made].region = made
            made, due = made + 1, due - 1
    state.count, state.regions, state.side = made, made, 1 - state.side
