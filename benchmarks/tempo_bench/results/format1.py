"""Bringing the JSON of results format 1 up to format 2, before it is checked against the schema.

Format 1 lacks `balanced_accuracy` and the size of each block of episodes. Its `copy_accuracy` is
the share of steps with the first label, where format 2 has the share with the commonest label.
"""

import json
import math
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tempo_env.episodes.stream import Stream
from tempo_env.registry import get_task
from tempo_env.scoring.metrics import balanced_accuracy, best_constant_answer
from tempo_env.tasks import BUILT_IN

_TEST_SEED = 0  # of every run in format 1
_TITLE = re.compile(r"(.+?), (.+?), (.+?)(, seed \d+)?\Z", re.DOTALL)


class _Steps(NamedTuple):
    """The steps of a run's test episodes."""

    by_block: np.ndarray  # (blocks,)
    by_label: np.ndarray  # (labels,)
    by_both: np.ndarray  # (blocks, labels)


def names_in_title(title: str) -> tuple[str, str, str, bool]:
    """A run's model, env and training condition, and whether its title gives a seed."""
    model, env, trained_on, seed = _TITLE.findall(title)[0]
    return model, env, trained_on, bool(seed)


def upgraded_run(run: dict[str, Any]) -> dict[str, Any]:
    """A stored run whose tests have the fields of format 2."""
    if "tests" not in run:  # it chose from a grid
        return run
    job, (_, env, _, _) = run["settings"], names_in_title(run["title"])
    shared = {"status": "ok", "env": env, "episodes": job["episodes"], "steers": False}
    if "validation_accuracy" in run:  # only runs on recordings have it
        shared["facts"] = {}
    tests = [
        upgraded_row(shared | {"conditions": test["conditions"]} | measures)
        for test, measures in zip(job["tests"], run["tests"], strict=True)
    ]
    return run | {"tests": tests}


def upgraded_row(row: dict[str, Any]) -> dict[str, Any]:
    """The row with the fields of format 2. `copy_accuracy` is NaN if it cannot be recovered."""
    if row["status"] != "ok":
        return row
    confusion = np.array(row["confusion"])
    blocks = np.array_split(np.arange(row["episodes"]), len(row["blocks"]["mse"]))
    finals = np.array([len(block) for block in blocks]) * confusion.sum() / row["episodes"]
    steps = _drawn_again(row) or _inferred(row, finals)
    answer = best_constant_answer(steps.by_label)
    counts = {
        "copy_accuracy": (steps.by_both @ answer / steps.by_block).round(5).tolist(),
        "steps": steps.by_block.tolist(),
        "targets": np.where(np.isnan(row["blocks"]["mse"]), 0, steps.by_block).tolist(),
        "finals": finals.tolist(),
    }
    return row | {
        "copy_accuracy": float(steps.by_label.max() / steps.by_label.sum()),
        "balanced_accuracy": balanced_accuracy(confusion),
        "blocks": row["blocks"] | counts,
    }


def _drawn_again(row: dict[str, Any]) -> _Steps | None:
    """The exact counts, if the row's episodes are a built-in task's and can be drawn again."""
    if row["env"] not in BUILT_IN:
        return None
    blocks = len(row["blocks"]["mse"])
    steps = _count_steps(row["env"], json.dumps(row["conditions"]), row["episodes"], blocks)
    first_label_share = steps.by_label[0] / steps.by_label.sum()
    mean_length = steps.by_label.sum() / np.sum(row["confusion"])
    same_labels = math.isclose(first_label_share, row["copy_accuracy"])
    same_lengths = math.isclose(mean_length, row["steps_used"])  # not so if it answered early
    return steps if same_labels and same_lengths else None


@cache
def _count_steps(env: str, conditions: str, episodes: int, blocks: int) -> _Steps:
    task = get_task(env, **json.loads(conditions))
    batches = Stream(task, _TEST_SEED, "test").chunks(episodes)
    draws = np.concatenate([batch.draws for batch in batches])
    by_both = np.array(
        [
            np.bincount(block["label"].ravel(), block["length"].ravel(), task.n_categories)
            for block in np.array_split(draws, blocks)
        ],
        np.int64,
    )
    return _Steps(by_both.sum(axis=1), by_both.sum(axis=0), by_both)


def _inferred(row: dict[str, Any], finals: np.ndarray) -> _Steps:
    """The counts that follow from the row alone, with every presentation of the mean length.

    The first label's share of the steps is stored. The other labels divide the rest as they divide
    the presentations. That is exact with two labels or with equal lengths, and unbiased in a
    simulation, which draws lengths and labels independently. Where the length may depend on the
    label, and one of several other labels may be the commonest, the counts by label are NaN.
    """
    others = np.sum(row["confusion"], axis=1)[1:]
    division = others / max(others.sum(), 1)
    first, first_by_block = row["copy_accuracy"], np.array(row["blocks"]["copy_accuracy"])
    unequal_lengths = not math.isclose(row["steps_seen"][-1], row["steps_used"])
    is_recording = "facts" in row  # format 1 has no other sign of it
    lengths_follow_labels = unequal_lengths and (is_recording or row.get("steers"))
    if lengths_follow_labels and np.count_nonzero(others) > 1 and first < 0.5:
        division = np.full(len(others), np.nan)
    by_block = finals * row["steps_used"]
    shares = np.append(first, (1 - first) * division)
    shares_by_block = np.column_stack([first_by_block, np.outer(1 - first_by_block, division)])
    return _Steps(by_block, shares * by_block.sum(), shares_by_block * by_block[:, None])
