"""The observer's hypotheses: what they are, and how they are drawn and thinned."""

from typing import Any, NamedTuple

import numpy as np

from tempo_env.automaton import between, wrap
from tempo_env.compiled import inline, subroutine
from tempo_env.geometry import descend, locate
from tempo_env.randomness import uniform
from tempo_env.tilted import aim
from tempo_env.world import FREE, SENSOR_RANGE, World
from tempo_models.ideal.region import measure

PARTICLE = np.dtype(
    [(name, "f8") for name in ("weight", "position", "step_length")]
    + [(name, "f8") for name in ("a", "b", "mass")]  # its region's centroid and prior mass
    + [("offset", "f8"), ("reading", "f8")]  # where it is on its piece, and what it would read
    + [(name, "u4") for name in ("piece", "shape", "region")]
    + [(name, "i4") for name in ("vertices", "label", "steps", "left", "presentation")],
    align=True,
)

# Which of scale, distance and size a region integrates out. With all three, scale is sampled.
NONE, DISTANCE_AND_SIZE, SCALE_AND_DISTANCE, SCALE_AND_SIZE = range(4)

HEAD = np.dtype(
    [(name, "i8") for name in ("count", "regions", "side", "draws", "seen")]
    + [("angle", "f8"), ("away", "f8")]
)

_THIN = 1e-8  # a fixed condition is a range this narrow, so that every region has an area


class Plan(NamedTuple):
    """What stays the same through an episode."""

    key: np.uint64
    particles: int  # how many resampling leaves
    copies: int  # of each (shape, steps, start) in a cohort
    cohort: int  # how many particles that makes
    integrated: int
    resolution: float  # in steps: positions closer than this are not told apart


class Cloud(NamedTuple):
    """The particles and their regions, each twice over so that resampling can copy across."""

    head: Any  # one HEAD record
    particles: Any  # (2, capacity)
    regions: Any  # (2, capacity or 1, MAX_VERTICES, 2)
    spare: Any  # (2 × MAX_VERTICES, 2)
    counts: Any  # (labels + 1, BINS + 1), for choosing controls


@inline
def draw(plan: Plan, cloud: Cloud) -> Any:
    cloud.head[0].draws += 1
    return uniform(plan.key, cloud.head[0].draws)


@subroutine
def _aimed(world: World, particle: Any, lap: float, angle: float, away: float) -> Any:
    height = particle.a / particle.b
    return particle.b * aim(world, particle.shape, lap, height, 1.0, angle, away)[1]


@inline
def true_reading(world: World, particle: Any, lap: float, angle: float, away: float) -> Any:
    """What a particle would read at `lap` under these controls, before noise."""
    if angle != 0 or away != 0:
        return _aimed(world, particle, lap, angle, away)
    piece, offset = locate(world, particle.shape, lap)
    return descend(world, piece, offset, particle.a, particle.b)


@inline
def look(world: World, head: Any, particle: Any) -> None:
    """Work out what a particle would read where it is."""
    if head.angle != 0 or head.away != 0:
        lap = particle.position * particle.step_length
        particle.reading = true_reading(world, particle, lap, head.angle, head.away)
        return
    piece, offset = locate(world, particle.shape, particle.position * particle.step_length)
    particle.piece, particle.offset = piece, offset
    particle.reading = descend(world, piece, offset, particle.a, particle.b)


@inline
def summarise(plan: Plan, particle: Any, region: Any) -> None:
    """Set a particle's centroid and mass. Scale is uniform, so (a, b) has density 1 / scale."""
    area, particle.a, particle.b = measure(region, particle.vertices)
    if plan.integrated == SCALE_AND_DISTANCE:
        area /= particle.b
    elif plan.integrated == SCALE_AND_SIZE:
        area /= particle.a
    particle.mass = area


@inline
def _widened(ends: Any, second: bool) -> Any:
    return ends[1] * (1 + _THIN) if second else ends[0] * (1 - _THIN)


@subroutine
def _start_region(world: World, plan: Plan, cloud: Cloud, particle: Any) -> None:
    rules, head = world.rules[0], cloud.head[0]
    own = world.shapes[particle.shape].size
    sizes = (own, own) if rules.size[0] == FREE else (rules.size[0], rules.size[1])
    scale, distance, size = between(rules.scale, draw(plan, cloud)), rules.distance[0], sizes[0]
    if plan.integrated == NONE:
        particle.a, particle.b = scale / SENSOR_RANGE * distance, scale / SENSOR_RANGE * size / own
        return
    region = cloud.regions[head.side, head.regions]
    particle.region, particle.vertices = head.regions, 4
    head.regions += 1
    for corner in range(4):
        right, upper = corner in (1, 2), corner >= 2
        if plan.integrated != DISTANCE_AND_SIZE:
            scale = _widened(rules.scale, right)
        if plan.integrated != SCALE_AND_SIZE:
            distance = _widened(rules.distance, upper)
        if plan.integrated != SCALE_AND_DISTANCE:
            size = _widened(sizes, right if plan.integrated == DISTANCE_AND_SIZE else upper)
        region[corner, 0] = scale / SENSOR_RANGE * distance
        region[corner, 1] = scale / SENSOR_RANGE * size / own
    summarise(plan, particle, region)


@subroutine
def spawn(world: World, plan: Plan, cloud: Cloud, mass: float, presentation: int) -> None:
    """Add a cohort of total weight `mass`, which covers every shape, speed and start."""
    rules, head, labels = world.rules[0], cloud.head[0], len(world.first_shape) - 1
    for label in range(labels):
        first, end = world.first_shape[label], world.first_shape[label + 1]
        for shape in range(first, end):
            for steps in world.steps:
                starts = plan.copies * (1 if rules.phase[0] == rules.phase[1] != FREE else steps)
                for start in range(starts):
                    particle = cloud.particles[head.side, head.count]
                    head.count += 1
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
                    look(world, head, particle)


@subroutine
def resample(plan: Plan, cloud: Cloud, count: int) -> None:
    """Systematic resampling to `count` equal particles. Their order stratifies it."""
    head = cloud.head[0]
    old, new = cloud.particles[head.side], cloud.particles[1 - head.side]
    total = 0.0
    for i in range(head.count):
        total += old[i].weight
    made, owed = 0, draw(plan, cloud)
    for i in range(head.count):
        owed += old[i].weight * (count / total)
        while owed >= 1 and made < count:
            new[made] = old[i]
            new[made].weight = total / count
            if plan.integrated != NONE:
                source, target = (
                    cloud.regions[head.side, old[i].region],
                    cloud.regions[1 - head.side, made],
                )
                for vertex in range(old[i].vertices):
                    target[vertex, 0], target[vertex, 1] = source[vertex, 0], source[vertex, 1]
                new[made].region = made
            made, owed = made + 1, owed - 1
    head.count, head.regions, head.side = made, made, 1 - head.side
