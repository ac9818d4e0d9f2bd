"""The schema of a row of results: one run under one test condition.

In memory, a `Row` is a `Heading` with the run's `Training` and `Measures` inside it. On disk the
fields of all three lie side by side in one JSON object.
"""

from typing import Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from tempo_bench.results.reads import Reads

IDEAL: Final = "ideal"
NEAREST: Final = "nearest-neighbour"
YARDSTICKS = IDEAL, NEAREST

Json = dict[str, Any]


def stored_as(key: str, **options: Any) -> Any:
    """A field that has another name in the files."""
    return Field(validation_alias=key, serialization_alias=key, **options)


class Record(BaseModel):
    """Values that are checked once, when they are made or read, and that never change."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, protected_namespaces=())

    def updated(self, **changes: Any) -> Self:
        """A copy with other values in these fields."""
        return self.model_copy(update=changes)

    def as_json(self) -> Json:
        """The fields as a file holds them. Those that have their default are left out."""
        return self.model_dump(by_alias=True, exclude_defaults=True)


class Blocks(Record):
    """Scores in each block of test episodes, whose spread shows the test set's noise.

    Attributes:
        mse, copy_mse, step_accuracy, copy_accuracy, final_accuracy: As in `Measures`.
        targets: How many predictions each error is a mean over.
        steps: How many steps `step_accuracy` and `copy_accuracy` are means over.
        finals: How many presentations `final_accuracy` is a mean over.
    """

    mse: list[float]
    copy_mse: list[float]
    step_accuracy: list[float]
    copy_accuracy: list[float]
    final_accuracy: list[float]
    targets: list[float]
    steps: list[float]
    finals: list[float]


class Trace(Record):
    """The start of the first test episode, from the sensor that is nearest to straight.

    Attributes:
        readings: What the sensor read. There is one more of these than there are steps.
        predictions: What the agent expected the next reading to be.
        right: 1 where the agent's category was right, and otherwise 0.
    """

    readings: list[float]
    predictions: list[float]
    right: list[int]


class Measures(Record):
    """What a trained model scored under one test condition.

    Attributes:
        mse: The mean squared error of the predicted readings.
        copy_mse: The same for repeating the last reading.
        step_accuracy: The share of steps with the right category.
        copy_accuracy: The same for the best constant answer. NaN if format 1 lost it.
        final_accuracy: The share of presentations that end with the right category.
        balanced_accuracy: The mean over labels of the final accuracy on that label.
        steps_used: The mean length of a presentation.
        recovery_steps: The steps until the category is right again after an unsignalled switch.
        blocks: The scores in each block of episodes.
        steps_seen: The numbers of readings at which `accuracy_by_step` is given.
        accuracy_by_step: The accuracy after that many readings.
        closed_loop_mse: The error 1, 2, … steps into closed loop. Empty if there are controls.
        steers: Whether the agent set controls, and so saw other readings than the yardstick.
        confusion: The count of final answers (columns) for each true label (rows).
        trace: The first episode. Only seed 0 has one.
    """

    mse: float
    copy_mse: float
    step_accuracy: float
    copy_accuracy: float
    final_accuracy: float
    balanced_accuracy: float
    steps_used: float
    recovery_steps: float | None = None
    blocks: Blocks
    steps_seen: list[int]
    accuracy_by_step: list[float]
    closed_loop_mse: list[float]
    steers: bool
    confusion: list[list[int]]
    trace: Trace | None = None


class Training(Record):
    """How a model's training went.

    Attributes:
        parameters: How many numbers training sets, if the model says.
        train_seconds: The time by the clock.
        train_cpu_seconds: The processor's time.
        versions: The version of Python and of each main package.
        history: The learning curve. Among a run's rows, only the first has it.
        validation_accuracy: For recordings, the final accuracy on the held-out series.
    """

    parameters: int | None
    train_seconds: float
    train_cpu_seconds: float
    versions: dict[str, str]
    history: list[Json]
    validation_accuracy: float | None = None


class Heading(Record):
    """What is known of a row before its run.

    Attributes:
        env: An env id, or the name of the user's file.
        trained_on: The name of the training condition.
        condition: The name of the test condition.
        axis: The setting or condition that the study varies here, or "".
        level: The place of this condition along `axis`.
        conditions: The test's settings and conditions, as the suite gave them.
        model: The model's name in the suite.
        measured_against: The model whose scores are a skill of 1 for this row.
        yardstick: Whether this row is itself that model's.
        asked_for: False for a yardstick that is there only to give other rows their skills.
        tuned: Whether the suite let models choose from their grids.
        seed: The training seed.
        episodes: The number of test episodes.
        presentations: The training budget. It is 0 for a yardstick.
        settings: The model's settings, with their defaults.
        label_names: The name of each category.
        controls: The controls that the task lets an agent set.
        test_set_id: Rows that share it were scored on the very same episodes.
        variant: Rows that share it differ only in their seed.
        task_id: For a task from a user's file, a hash of its content.
        units_per_reading: For recordings, how many of the file's units a reading of 1 spans.
        facts: Counts about the task's data that a reader should know, by their descriptions.
    """

    env: str
    trained_on: str
    condition: str
    axis: str
    level: int
    conditions: Json
    model: str
    measured_against: Literal["ideal", "nearest-neighbour"]
    yardstick: bool
    asked_for: bool
    tuned: bool
    seed: int
    episodes: int
    presentations: int
    settings: Json
    label_names: list[str]
    controls: list[str]
    test_set_id: str = stored_as("exam")
    variant: str
    task_id: str | None = None
    units_per_reading: float | None = None
    facts: dict[str, int] = Field(default_factory=dict)

    @property
    def cell(self) -> tuple[str, str, str]:
        """The env, the training condition and the test condition, within which models compete."""
        return self.env, self.trained_on, self.condition

    @property
    def slot(self) -> tuple[str, str, str, str]:
        """The cell and the model: one line of a table of scores."""
        return self.env, self.trained_on, self.condition, self.model

    @property
    def yardstick_key(self) -> tuple[str, ...]:
        """What this row shares with the row of its yardstick.

        The ideal observer depends on the test episodes alone. The nearest neighbour is trained,
        so it depends on the training condition too.
        """
        training = self.trained_on if self.measured_against == NEAREST else ""
        return self.measured_against, self.test_set_id, training


def with_yardstick_named(stored: Json) -> Json:
    """A stored heading with `measured_against`, which early files left to be inferred.

    In those files, only rows on recordings have `facts`.
    """
    return {"measured_against": NEAREST if "facts" in stored else IDEAL} | stored


class Row(Heading):
    """One run under one test condition.

    Attributes:
        error: Why the run failed, or "".
        training: None if the run failed.
        measures: None if the run failed.
        reads: For a user's model, the files that the scores rest on.
        model_file: The trained model's file, relative to the results folder.
        model_hash: A hash of that file. Format 1 has none.
        published: Whether a report shows it as one of Tempo's published runs.
        source: In a merged report, the folder that it came from.
    """

    error: str
    training: Training | None = None
    measures: Measures | None = None
    reads: Reads = Field(default_factory=dict)
    model_file: str | None
    model_hash: str | None = None
    published: bool = False
    source: str = ""

    @property
    def status(self) -> str:
        """Either "ok" or "failed"."""
        return "failed" if self.measures is None else "ok"

    @classmethod
    def failed(cls, heading: Heading, error: str, reads: Reads) -> Self:
        """The row of a run that gave no scores."""
        return cls(**vars(heading), error=error, reads=reads, model_file=None)

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        """Check a row of today's format. Raises pydantic's ValidationError, or a KeyError."""
        values = with_yardstick_named(stored)
        if stored["status"] == "ok":
            # Each part takes its own fields. Runs from before there were controls lack `steers`.
            values["training"], values["measures"] = stored, {"steers": False} | stored
        else:
            values["model_file"] = None
        return cls.model_validate(values)

    def as_json(self) -> Json:
        """The row as one flat JSON object."""
        values = super().as_json()
        training, measures = values.pop("training", {}), values.pop("measures", {})
        return values | {"status": self.status, **training, **measures}
