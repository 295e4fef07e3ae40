"""Time a study in two processes against one, each with one thread. It needs two idle cores.

    python benchmarks/study_jobs.py [JOBS]

docs/reference/performance.md has the method and the results.
"""

import sys
import tempfile
import time
from dataclasses import replace
from functools import partial

from rnnscope.corpora import load_labelled
from rnnscope.runner.folder import StudyFolder
from rnnscope.runner.jobs import Data, Plan
from rnnscope.runner.pools import in_processes
from rnnscope.studies.running import chosen, run
from rnnscope.studies.table_1.plan import plan

TARGET = 1.7
TEXTS = 4000


def timed(study: Plan, processes: int) -> tuple[float, list[object]]:
    with tempfile.TemporaryDirectory() as out:
        start = time.perf_counter()
        outcome = run(study, StudyFolder(out, study.study), pool=partial(in_processes, processes))
        seconds = time.perf_counter() - start
    if outcome.failures:
        sys.exit(f"jobs failed: {outcome.failures}")
    work = sum(record.seconds for record in outcome.stored.records)
    print(f"--jobs {processes}: {seconds:.1f} s, with {work:.1f} s of CPU in the jobs", flush=True)
    return seconds, [record.result for record in outcome.stored.records]


def main(count: int = 10) -> None:
    corpus = load_labelled().sample(TEXTS)
    data = Data(lambda progress: corpus)
    table = plan("paper", embeddings="random")
    jobs = [replace(job, data=data) for job in chosen(table, ["mr", "bilstm"])[:count]]
    study = replace(table, jobs=tuple(jobs))
    (two, parallel), (one, serial) = timed(study, 2), timed(study, 1)
    print(f"{len(jobs)} jobs: two processes are {one / two:.2f} times as fast (target {TARGET})")
    if parallel != serial:
        sys.exit("the results differ")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
