"""Trackers: a recurrent cell trained on a state-tracking task, whose data are generated."""

from typing import Any, TypeAlias

from rnnscope import models
from rnnscope.errors import UserError
from rnnscope.lazy import torch

from .family import Answer, Data, Family, Query, Row, Trained, TrainingJob
from .options import Option, shared

_TESTED_LENGTHS = (1, 2, 4)  # In multiples of the training length.
_TEST_SEQUENCES = 512
_MAX_NAMES_LISTED = 12
_Task: TypeAlias = "models.TrackingTask"


class Trackers(Family):
    title = "State tracking, with a task such as parity, S3, A5, flip-flop or rotations as DATA"
    models = ("tracker",)
    stored = ("Tracker",)
    reading = ()
    options = (
        Option("cell", str, "NAME", "A tracker's cell, such as gru, lstm or deltanet-negative."),
        Option("length", int, "N", "Words in a tracker's longest training sequence (40)."),
        Option("steps", int, "N", "The most steps that a tracker trains for."),
        *shared("hidden_size depth learning_rate"),
    )

    def load(self, job: TrainingJob) -> Data:
        task = models.tracking_task(job.source)
        return Data(task, task.name, f"{task.name}, a state-tracking task", checksum=task.name)

    def train(self, job: TrainingJob, task: _Task) -> Trained:
        options: dict[str, Any] = {"cell": "gru", "length": 40, **job.keywords}
        model = models.train_tracker(
            task, seed=job.seed, device=job.device, progress=job.progress, **options
        )
        lengths = [times * options["length"] for times in _TESTED_LENGTHS]
        scores = model.scores(lengths[-1], count=_TEST_SEQUENCES, seed=job.seed)
        results = {
            "cell": options["cell"],
            "steps": int(model.steps),
            "length": options["length"],
            "metric": "relative error" if task.numeric else "accuracy",
            "test": [{"length": length, "score": float(scores[length - 1])} for length in lengths],
        }
        return model.checkpoint(), results

    def report(self, summary: Row) -> list[str]:
        scores = ", ".join(f"{one['score']:.1%} at {one['length']:,}" for one in summary["test"])
        return [
            f"The {summary['cell']} took {summary['steps']:,} steps, on sequences of up to "
            f"{summary['length']:,} words.",
            f"Test {summary['metric']} by length, on {_TEST_SEQUENCES} new sequences: {scores}.",
            "`rnnscope discover` on that folder names the algebra that it has learned.",
        ]

    def predict(self, query: Query) -> Answer:
        """Give the network's answer after each word of a sequence, beside the task's own."""
        model, rows = query.model(), []
        task, place = model.task, model.steps.device
        for sequence, text in enumerate(query.texts(), 1):
            words = text.split()
            ids = torch.tensor([_ids(task, words)], dtype=torch.int64)
            with torch.no_grad():
                found, wanted = model(ids.to(place))[0], task(ids)[0]
            for word, *outputs in zip(words, found, wanted, strict=True):
                answer, truth = (_shown(task, one) for one in outputs)
                rows.append({"sequence": sequence, "word": word, "answer": answer, "truth": truth})
        lines = ["\t".join(rows[0]), *("\t".join(map(_text, row.values())) for row in rows)]
        return Answer(lines, lambda: rows, {"task": task.name}, rows)


def _ids(task: _Task, words: list[str]) -> list[int]:
    numbers = {name: number for number, name in enumerate(task.word_names)}
    for word in words:
        if word not in numbers:
            listed = " ".join(task.word_names[:_MAX_NAMES_LISTED])
            raise UserError(
                f"{task.name} has no word {word!r:.40}; give some of these, with spaces between: "
                f"{listed}{' ...' if task.words > _MAX_NAMES_LISTED else ''}"
            )
    return [numbers[word] for word in words]


def _shown(task: _Task, outputs: "torch.Tensor") -> str | list[float]:
    return outputs.tolist() if task.numeric else task.output_names[int(outputs.argmax())]


def _text(value: object) -> str:
    return " ".join(f"{one:.3f}" for one in value) if isinstance(value, list) else str(value)
