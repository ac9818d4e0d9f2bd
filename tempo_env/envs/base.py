"""What the single and the vector env share."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tempo_env.dynamics.randomness import SPLITS
from tempo_env.episodes.sources import pack_task
from tempo_env.registry import TaskSource, build_task, settings_of
from tempo_env.scoring.rewards import DEFAULT_REWARD, preset
from tempo_env.tasks.conditions import PER_EPISODE
from tempo_env.tasks.specs import source_in, spec_arguments
from tempo_env.util.checks import check_choice
from tempo_env.util.locks import Lock

if TYPE_CHECKING:
    from tempo_env.render.camera import Camera

RENDER_MODES = ["human", "rgb_array"]
RENDER_FPS = 20

# What a step kernel reports. On a refusal it has changed nothing.
DONE, NOT_FINITE, NEEDS_RESET = 0, 1, 2

FLOAT32 = np.dtype(np.float32)


class BaseEnv:
    """Holds a task, its automata and their camera. Its settings are fixed when it is made."""

    def __init__(
        self,
        task: TaskSource,
        automata: np.ndarray,
        reward: str | None,
        render_mode: str | None,
        split: str,
        conditions: dict[str, Any],
    ) -> None:
        task = source_in(task)
        self.task = build_task(task, **conditions).for_split(check_choice("split", split, SPLITS))
        self.render_mode = check_choice("render_mode", render_mode, [None, *RENDER_MODES])
        self.split = split
        # What remakes this env. `introspection` reads it, through wrappers and from workers.
        self.tempo_arguments: dict[str, Any] = {
            "task": self.task,
            "reward": reward,
            "render_mode": render_mode,
            "split": split,
            "max_episode_steps": None,
            "overridden": [
                method.__qualname__
                for method in (getattr(type(self), name) for name in ("reset", "step"))
                if not method.__module__.startswith("tempo_env.")
            ],
        }
        self._lock = Lock()  # lets threads share the env
        if reward == DEFAULT_REWARD:
            reward = "final" if "answer" in self.task.conditions.controls else "joint"
        self._weights = preset(reward)
        self._world, self._dynamics = pack_task(self.task)
        self._layout, self._has_channel_axis = self.task.layout, self.task.has_channel_axis
        self._automata = automata
        self._camera: Camera | None = None
        if render_mode is not None:
            from tempo_env.render import camera

            fps = RENDER_FPS if render_mode == "human" else None
            self._camera = camera.Camera(self.task, fps)
        self._bind()
        self._settings = settings_of(task) | conditions | self.task.conditions.as_json()
        self._settings |= {PER_EPISODE: self.task.conditions.presentations, "reward": reward}

    def _bind(self) -> None:
        """Set `_begin` and `_step` to kernels, with the arguments that never change filled in."""
        raise NotImplementedError

    def _as_action(self, action: ArrayLike, shape: tuple[int, ...]) -> NDArray[np.float32]:
        try:
            with np.errstate(over="ignore"):
                array = np.asarray(action, FLOAT32, order="C")
        except (TypeError, ValueError):
            raise self._bad_action(shape, f"{action!r:.80}") from None
        if array.shape != shape:
            raise self._bad_action(shape, f"shape {array.shape}")
        return array

    def _bad_action(self, shape: tuple[int, ...], got: str) -> ValueError:
        channels = self._layout.channels
        predictions = (
            f"{channels} predicted readings" if channels > 1 else "the predicted next reading"
        )
        controls = "".join(f", then {name}" for name in self.task.conditions.controls)
        return ValueError(
            f"action must be finite float32 numbers of shape {shape}: {predictions}, "
            f"then {self.task.n_categories} category scores{controls}; got {got}"
        )

    def _get_camera(self) -> "Camera":
        if self._camera is None:
            raise ValueError(
                f"to render, make the env with render_mode set to one of {RENDER_MODES}"
            )
        return self._camera

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in self.__dict__.get("_settings", ()):
                return self._settings[name]
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        settings = self.__dict__.get("_settings")
        if settings and (name in settings or name in ("task", "split", "render_mode")):
            raise AttributeError(
                f"{name} is fixed when the env is made; make a new env to change it"
            )
        if name == "spec" and value is not None:  # Gymnasium fills it with the arguments as given
            value.kwargs = spec_arguments(value.kwargs)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A snapshot between two steps, which shares nothing that a step changes."""
        with self._lock:
            state = dict(self.__dict__)
            for name in state.keys() & {"_automata", "_latest", "_actions", "_elapsed", "_camera"}:
                state[name] = copy.deepcopy(state[name])
        for name in ("_begin", "_step", "_observations"):  # `_bind` makes these again
            state.pop(name, None)
        return state | {"_lock": Lock()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._bind()
