"""The step of the world once more, slowly and plainly, to hold the compiled one to account.

There is one automaton, and every ray is tried against every segment. Nothing is imported from
Tempo: a task is read only for its points, series, labels and conditions. Points are complex
numbers, x + iy.
"""

import hashlib
import math

import numpy as np

SENSOR_RANGE = 2.5
CONTROLS = ("speed", "angle", "distance", "answer")
NUDGE = 1e-11  # of a lap, forward: a straight ray on an edge reads the part that begins there

# The place of each draw in a presentation's random sequence. Step t's noise is at NOISE + t.
LABEL, SHAPE, STEPS, PHASE, SCALE, DISTANCE, SIZE = range(7)
NOISE = 8


def splitmix64(key, place):
    """Output number `place`, from 0, of the SplitMix64 generator whose seed is `key`."""
    bits = (key + (place + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB % 2**64
    return bits ^ (bits >> 31)


def uniform(key, place):
    return (splitmix64(key, place) >> 11) / 2**53


def pick(choices, share):
    return choices[int(share * len(choices))]


def between(ends, share):
    return ends[0] + share * (ends[1] - ends[0])


def signed_share(half):
    """32 bits as a number from −1 to 1."""
    return (half - 2**32 if half >= 2**31 else half) / 2**31


def hashed(text, size):
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest(), "little")


def crossings(corners, start, direction):
    """How far from `start` a ray crosses each segment of a polyline that it does cross."""
    seen = (corners - start) / direction  # the ray is now the positive x axis
    first, second = seen[:-1], seen[1:]
    crosses = (first.imag > 0) != (second.imag > 0)
    first, second = first[crosses], second[crosses]
    lengths = first.real + (second - first).real * first.imag / (first - second).imag
    return np.abs(lengths[lengths > -1e-12])


def nearest(corners, start, direction):
    return crossings(corners, start, direction).min(initial=math.inf)


class Oracle:
    """An env of walls or objects with the "joint" reward, after `reset(seed=seed)`."""

    def __init__(self, task, seed, split="train"):
        self.task, self.conditions = task, task.conditions
        self.angles = self.conditions.sensors or (0.0,)
        self.stream, self.episode = hashed(f"{split}:{seed}", 8), 0

    def reset(self):
        self.episode += 1
        self.presentations = [self.draw(number) for number in range(self.conditions.presentations)]
        self.budget = sum(drawn["actions"] for drawn in self.presentations)
        self.spent, self.commands = 0, dict.fromkeys(CONTROLS, 0.0)
        self.begin_presentation()
        return self.observe()

    def draw(self, number):
        conditions = self.conditions
        key = splitmix64(splitmix64(self.stream, self.episode), number)
        item = self.draw_item(key, number)
        steps = self.draw_steps(key, item)
        if conditions.phase is None:
            start = math.floor(uniform(key, PHASE) * steps)
        else:
            start = between(conditions.phase, uniform(key, PHASE)) * steps
        return {
            "key": key,
            "item": item,
            "steps": steps,
            "actions": conditions.budget or steps,
            "start": start % steps,
            "scale": between(conditions.scale, uniform(key, SCALE)),
            "distance": between(conditions.distance, uniform(key, DISTANCE)),
            "size": conditions.size and between(conditions.size, uniform(key, SIZE)),
        }

    def draw_item(self, key, number):
        label = pick(range(len(self.task.label_names)), uniform(key, LABEL))
        items = [item for item, own in enumerate(self.task.labels) if own == label]
        return pick(items, uniform(key, SHAPE))

    def draw_steps(self, key, item):
        return pick(self.conditions.steps, uniform(key, STEPS))

    def begin_presentation(self):
        self.drawn = self.presentations.pop(0)
        self.position, self.taken = self.drawn["start"], 0

    def step_bits(self):
        return splitmix64(self.drawn["key"], NOISE + self.taken)

    def step(self, action):
        channels, categories = len(self.angles), len(self.task.label_names)
        predictions, scores, commands = np.split(
            np.array(action, float), [channels, channels + categories]
        )
        fixed = np.float32(self.conditions.fixed_controls).tolist()
        self.commands = dict(zip(CONTROLS, fixed, strict=True))
        self.commands.update(zip(self.conditions.controls, commands.clip(-1, 1), strict=True))
        label = self.task.labels[self.drawn["item"]]

        self.spent += 1
        self.taken += 1
        slip = self.conditions.translation_noise * signed_share(self.step_bits() % 2**32)
        self.move((1 + 4 * self.commands["speed"]) * (1 + slip))
        last = self.taken == self.drawn["actions"]
        terminated = last and not self.presentations
        if last and self.presentations:
            self.begin_presentation()
        if self.commands["answer"] > 0.5:
            last = terminated = True

        observation = self.observe()
        reward = -np.sum((scores - np.eye(categories)[label]) ** 2)
        target = np.full(channels, np.nan)
        if self.has_target(last):
            target = observation[:channels]
            reward -= np.mean((predictions - target) ** 2)
        return observation, reward, terminated, {"target": target, "label": label, "last": last}

    def move(self, steps):
        self.position = (self.position + steps) % self.drawn["steps"]

    def has_target(self, last):
        return True

    def observe(self):
        observation = []
        for channel, length in enumerate(self.ray_lengths()):
            angle, bits = self.angles[channel], self.step_bits()
            twins_before = self.angles[:channel].count(angle)
            if angle != 0 or twins_before:
                bits = splitmix64(bits, hashed(repr((angle, twins_before)), 7))
            noise = self.conditions.sensor_noise * signed_share(bits >> 32)
            observation.append(min(length * self.drawn["scale"] / SENSOR_RANGE * (1 + noise), 1))
        if self.conditions.controls:
            observation += [self.commands[name] for name in self.conditions.controls]
            observation.append(1 - self.spent / self.budget)
        return np.array(observation)

    def corners(self):
        """The closed outline of an object, or enough laps of a wall for any ray."""
        points = self.task.shapes[self.drawn["item"]].points
        corners = points[:, 0] + 1j * points[:, 1]
        if not self.task.circular:
            length = corners[-1].real - corners[0].real
            return np.concatenate([corners + lap * length for lap in range(-3, 4)])
        if self.drawn["size"]:
            corners = corners * self.drawn["size"] / np.abs(points).max()
        return np.append(corners, corners[0])

    def frame(self, lap):
        """The point of the base below the automaton, or the centre; and the way up from there."""
        if self.task.circular:
            return 0, np.exp(2j * np.pi * lap)
        x = self.task.shapes[self.drawn["item"]].points[:, 0]
        return x[0] + lap * (x[-1] - x[0]), 1j

    def ray_lengths(self):
        corners, lap = self.corners(), self.position / self.drawn["steps"]
        base, up = self.frame(lap + NUDGE)
        distance = self.drawn["distance"]
        overhead = crossings(corners, base + distance * up, up)
        gap = nearest(corners, base + distance * up, -up)
        shift = 0.8 * self.commands["distance"] * distance
        is_inside = len(overhead) % 2 == 1
        if is_inside or shift <= -gap:  # it stops where it touches
            return [0.0] * len(self.angles)
        shift = min(shift, overhead.min(initial=math.inf) - 1e-8)

        base, up = self.frame(lap)
        lengths = []
        for angle in self.angles:
            tilt = math.radians(angle + 60 * self.commands["angle"])
            # Along a wall, forward is clockwise from up. Round an object, it is anticlockwise.
            direction = -up * np.exp(-1j * tilt if self.task.circular else 1j * tilt)
            if tilt == 0:
                lengths.append(gap + shift)
            else:
                lengths.append(nearest(corners, base + (distance + shift) * up, direction))
        return lengths


class RecordingsOracle(Oracle):
    """An env of recordings. `low` and `high` are the extremes of the training file."""

    def __init__(self, task, seed, split, low, high):
        super().__init__(task.for_split(split), seed, split)
        self.split, self.series = split, task.parts[split].series
        self.low, self.high = low, high

    def draw_item(self, key, number):
        if self.split == "train":
            return super().draw_item(key, number)
        count = len(self.series)
        stride = round(0.618 * count)
        while math.gcd(stride, count) > 1:
            stride += 1
        first = int(uniform(self.stream, 0) * count)
        turn = first + (self.episode - 1) * self.conditions.presentations + number
        return turn * stride % count

    def draw_steps(self, key, item):
        return super().draw_steps(key, item) if self.conditions.steps else len(self.series[item])

    def begin_presentation(self):
        super().begin_presentation()
        self.has_overrun = False

    def move(self, steps):
        """A series that is played once from its start is not begun again when noise overruns it."""
        is_steered = "speed" in self.conditions.controls or self.commands["speed"] != 0
        plays_once = self.conditions.phase == (0, 0) and not is_steered
        is_last = self.taken == self.drawn["actions"]
        if plays_once and not is_last and self.position + steps >= self.drawn["steps"]:
            self.position, self.has_overrun = self.drawn["steps"] - 1e-6, True
        else:
            super().move(steps)

    def time(self):
        """Where the automaton is in its series, in samples."""
        return self.position * len(self.series[self.drawn["item"]]) / self.drawn["steps"]

    def has_target(self, last):
        is_known = ~np.isnan(self.series[self.drawn["item"]])
        sample = int(self.time() + 1e-9)
        return is_known[sample] and is_known[:sample].any() and not (last or self.has_overrun)

    def ray_lengths(self):
        values = self.series[self.drawn["item"]].copy()
        latest = values[~np.isnan(values)][0]
        for sample, value in enumerate(values):
            values[sample] = latest = latest if np.isnan(value) else value
        readings = (0.25 + 0.5 * (values - self.low) / (self.high - self.low)).clip(0, 1)
        height = SENSOR_RANGE * (1 - np.interp(self.time(), np.arange(len(values)), readings))
        distance = self.drawn["distance"]
        if distance <= height:
            return [0.0]
        return [max(distance * (1 + 0.8 * self.commands["distance"]) - height, 0)]
