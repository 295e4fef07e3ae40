"""A study of cheap jobs, in a module that other processes can import."""

import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from rnnscope.errors import UserError
from rnnscope.runner.jobs import Data, Job, Plan


def work(matrix, settings, *, traps, scratch):
    trap, visited = traps.get(settings["n"]), Path(scratch, f"{settings['n']}.pid")
    first_visit = not visited.exists()
    visited.write_text(str(os.getpid()))
    if trap == "dies" or (trap == "dies once" and first_visit):
        os.kill(os.getpid(), signal.SIGKILL)
    if trap in ("fails", "mistake"):
        raise {"fails": KeyError, "mistake": UserError}[trap]("planted")
    np.random.seed(settings["n"])  # noqa: NPY002 (Real jobs seed torch's global generator.)
    time.sleep(60 if trap == "hangs" else 0.05)
    noise = np.random.rand(*matrix.shape)  # noqa: NPY002
    threads = max((pool["num_threads"] for pool in threadpool_info()), default=1)
    return {"value": float((matrix @ noise).sum()), "threads": threads}


def plan(scratch, traps=None, jobs=6):
    data = Data(lambda progress: np.random.default_rng(0).random((200, 200)), lambda _: "matrix")
    task = partial(work, traps=traps or {}, scratch=scratch)
    return Plan("toy", {}, tuple(Job(f"n{n}", {"n": n}, data, task) for n in range(jobs)))


if __name__ == "__mp_main__" and os.environ.get("SLOW_START"):  # A worker, loading its libraries.
    Path(sys.argv[1], "starting").write_text(str(os.getpid()))
    time.sleep(60)

if __name__ == "__main__":
    import toy_study

    from rnnscope.runner.folder import StudyFolder
    from rnnscope.runner.pools import in_processes
    from rnnscope.studies.running import run

    hanging = toy_study.plan(sys.argv[1], {2: "hangs", 3: "hangs"})
    try:
        run(hanging, StudyFolder(sys.argv[1], "toy"), pool=partial(in_processes, 2))
    except KeyboardInterrupt:
        sys.exit(130)
