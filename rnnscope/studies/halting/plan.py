"""Which networks learn which task, and with what settings."""

from rnnscope.runner.jobs import Data, Job, Plan

from .tasks import CONTROLS, SIZE, TASKS, flagged_vectors, marked_vectors, sparse_vectors
from .training import train_and_measure

NAME = "halting"
WIDE, NARROW = 64, 16
DEPTHS = {"steps": 6, "layers": 3, "one-step": 1}
"""The maximum depth of each model. The last is the baseline, which has no halting unit."""
READINGS = ("steps", "layers")
ARMS = (
    *((task, model, WIDE) for task in CONTROLS for model in DEPTHS),
    *((task, model, WIDE) for task in CONTROLS.values() for model in READINGS),
    *(("parity", model, NARROW) for model in READINGS),
)
"""Each (task, model, width) that is trained."""

# Raise one when a change of code makes stored results stale although no setting has changed.
_REVISIONS = {"steps": 1, "layers": 2, "one-step": 1}
_SEEDS = {"quick": 3, "paper": 8}
# Chosen with seeds from 100, which the stored runs do not use.
_TRAINING = {"updates": 2000, "batch_size": 128, "learning_rate": 0.01, "ponder_weight": 0.01}
_SECONDS = 10


def plan(scale: str = "quick", *, seed: int = 0) -> Plan:
    """List a job for each arm and seed. The quick scale's jobs are among the paper scale's."""
    data = {
        sparse_vectors: Data(
            lambda progress: sparse_vectors(), lambda _: f"every vector of size {SIZE}"
        ),
        marked_vectors: Data(
            lambda progress: marked_vectors(), lambda _: f"every marked vector of size {SIZE}"
        ),
        flagged_vectors: Data(
            lambda progress: flagged_vectors(), lambda _: f"every flagged vector of size {SIZE}"
        ),
    }
    # Each of two questions is asked as often as the one question of another task.
    questions = {task: 1 + (TASKS[task].vectors is flagged_vectors) for task in TASKS}
    jobs = [
        Job(
            f"{task}-{model}-width{width}-{run}",
            {
                "revision": _REVISIONS[model],
                "task": task,
                "model": model,
                "width": width,
                "max_depth": DEPTHS[model],
                "training": _TRAINING | {"updates": _TRAINING["updates"] * questions[task]},
                "run": run,
                "seed": seed + run,
            },
            data[TASKS[task].vectors],
            train_and_measure,
            _SECONDS * questions[task],
            (task, model, f"width{width}"),
        )
        for run in range(_SEEDS[scale])
        for task, model, width in ARMS
    ]
    return Plan(NAME, {"scale": scale, "seed": seed}, tuple(jobs))
