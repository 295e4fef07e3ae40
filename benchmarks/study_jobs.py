"""Time a study in two processes against one, each with one thread. It needs two idle cores.

The cells are Table 1's BiLSTM, on folds of the built-in corpus. The times are by the wall clock,
and include starting the processes, sending the data and saving the results.

    python benchmarks/study_jobs.py [CELLS]
"""

import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

from rnnscope.corpora import load_labelled
from rnnscope.runner import running
from rnnscope.runner.jobs import Data, Plan
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.pools.processes import in_processes
from rnnscope.studies.table_1.plan import plan

TARGET = 1.7
TEXTS = 4000


def timed(study: Plan, jobs: int) -> tuple[float, list[object]]:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        outcome = runner.run(study, StudyFolder(out, study.study), pool=partial(in_processes, jobs))
        seconds = time.perf_counter() - start
    if outcome.failures:
        sys.exit(f"cells failed: {outcome.failures}")
    work = sum(record.seconds for record in outcome.stored.records)
    print(f"--jobs {jobs}: {seconds:.1f} s, with {work:.1f} s of CPU in the cells", flush=True)
    return seconds, [record.result for record in outcome.stored.records]


def main(count: int = 10) -> None:
    corpus = load_labelled().sample(TEXTS)
    data = Data(lambda progress: corpus)
    table = plan("paper", embeddings="random")
    cells = [replace(cell, data=data) for cell in runner.chosen(table, ["mr", "bilstm"])[:count]]
    study = replace(table, cells=tuple(cells))
    (two, parallel), (one, serial) = timed(study, 2), timed(study, 1)
    print(f"{len(cells)} cells: two jobs are {one / two:.2f} times as fast (target {TARGET})")
    if parallel != serial:
        sys.exit("the results differ")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
