"""The settings of a search, which every method reads."""

from dataclasses import dataclass

from ..errors import LiegroupError
from ..inputs import read_choice, read_count, read_positive, read_seed

MEMORY = 2**28
MIN_GAIN = 5e-3
_MOST_RESTARTS = 1000
_MAX_STEPS = {"lm": 100, "lbfgs": 500, "adam": 5000}


@dataclass(frozen=True)
class Options:
    """How to search; `solve` describes each field."""

    method: str = "auto"
    threshold: float = 0.01
    tolerance: float | None = None
    limit: float | None = None
    max_steps: int | None = None
    restarts: int | None = None
    min_gain: float = MIN_GAIN
    learning_rate: float = 0.01
    memory: int = MEMORY
    seed: int = 0

    def __post_init__(self) -> None:
        read_choice("method", self.method, ("auto", *_MAX_STEPS))
        read_positive("threshold", self.threshold)
        read_positive("learning_rate", self.learning_rate)
        read_positive("min_gain", self.min_gain, or_zero=True)
        read_count("memory", self.memory)
        read_seed(self.seed)
        if self.tolerance is not None:
            read_positive("tolerance", self.tolerance, or_zero=True)
        if self.restarts is not None and read_count("restarts", self.restarts, 0) > _MOST_RESTARTS:
            raise LiegroupError(f"restarts must be at most {_MOST_RESTARTS:,}; got {self.restarts}")
        if self.max_steps is not None:
            read_count("max_steps", self.max_steps, 0)
        if self.limit is not None:
            read_positive("limit", self.limit)
            if self.method == "lm":
                raise LiegroupError("a limit on |x| needs method auto, lbfgs or adam; got 'lm'")

    def steps(self, method: str) -> int:
        """Return how many steps a method may take from each start."""
        return _MAX_STEPS[method] if self.max_steps is None else self.max_steps

    @property
    def near_enough(self) -> float:
        """How near to its floor a loss must come for the search to stop."""
        return self.threshold / 100 if self.tolerance is None else self.tolerance
