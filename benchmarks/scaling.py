"""CPU time and peak memory at a usual input and at ten times it. Linear work gives ratios near 10.

    python benchmarks/scaling.py [WORD ...]    # only the jobs whose names hold one of the words

It needs Linux.

docs/reference/performance.md has the method and the results.
"""

import contextlib
import gc
import io
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rnnscope.cli import main as command
from rnnscope.corpora import load_annotated, read_labelled, read_texts
from rnnscope.corpora.loading import format_for
from rnnscope.models import Tokenizer, Vocabulary
from rnnscope.models.vectors import read_vectors

WORDS = 20


class Job(NamedTuple):
    """``write(path, size)`` makes the input, and ``work(path)`` is measured."""

    name: str
    size: int
    unit: str
    write: Callable[[Path, int], Any]
    work: Callable[[Path], Any]


def sentences(count: int) -> list[list[str]]:
    numbers = np.random.default_rng(0).zipf(1.3, (count, WORDS)) % 10**6
    return [[f"w{number}" for number in row] for row in numbers.tolist()]


def rows(form: str, header: str = "", *, broken: bool = False) -> Callable[[Path, int], int]:
    def write(path: Path, count: int) -> int:
        lines = [form % (at % 5, " ".join(words)) for at, words in enumerate(sentences(count))]
        if broken:
            lines[::10] = [f"{line[:-1]}]" for line in lines[::10]]
        return path.write_text(header + "\n".join(lines))

    return write


def one_line(path: Path, words: int) -> None:
    path.write_text(" ".join(word for row in sentences(words // WORDS) for word in row))


def class_folders(path: Path, count: int) -> None:
    for at, words in enumerate(sentences(count)):
        (folder := path / str(at % 5)).mkdir(parents=True, exist_ok=True)
        (folder / f"{at}.txt").write_text(" ".join(words))


def examples(task: str, text: list[list[str]]) -> Iterator[tuple[Any, Any]]:
    if task == "coreference":
        entities = [[(at, at + 2), (at + 5, at + 6)] for at in range(0, 100 * WORDS, WORDS)]
        for at in range(0, len(text), 100):
            yield (text[at : at + 100], None, f"d{at}", "0"), entities
        return
    tags, phrases = ["NN"] * WORDS, [(at, WORDS, "NP") for at in range(WORDS - 1)]
    answers = {"pos": tags, "ner": [(2, 4, "PER")], "constituency": (tags, phrases)}
    for at, words in enumerate(text):
        is_sense = task == "word-sense"
        yield ((words, 3, "bank", str(at)), ["shore"]) if is_sense else (words, answers[task])


def annotated(name: str, task: str) -> Job:
    def write(path: Path, words: int) -> None:
        path.write_text(format_for(task).write(list(examples(task, sentences(words // WORDS)))))

    return Job(name, 40_000, "words", write, partial(load_annotated, task=task))


def vectors(path: Path, count: int, *, binary: bool) -> None:
    row = np.random.default_rng(0).normal(size=100).astype("<f4")
    numbers = row.tobytes() if binary else " ".join(f"{value:.5f}" for value in row).encode()
    lines = (b"w%d %b\n" % (at, numbers) for at in range(count))
    path.write_bytes(b"%d 100\n" % count + b"".join(lines))


def tokenise(path: Path) -> Any:
    return list(map(Tokenizer(), path.read_text().split("\n")))


def number_words(path: Path) -> Any:
    split = [line.split() for line in path.read_text().split("\n")]
    return list(map(Vocabulary.build(split).encode, split))


def bounds(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        command(["bounds", "--dim", "300", *path.read_text().split()])


def sizes(form: str) -> Callable[[Path, int], int]:
    return lambda path, size: path.write_text(form % size)


JSON = json.dumps({"label": "%d", "text": "%s"})
LINES = rows("%d %s")
JOBS = (
    Job("CSV", 10_000, "rows", rows('%d,"%s, ""too"""', "label,text\n"), read_labelled),
    Job("TSV without a header", 10_000, "rows", rows("%d\t%s"), read_labelled),
    Job("JSON Lines", 10_000, "rows", rows(JSON), read_labelled),
    Job(
        "JSON Lines, a tenth bad",
        10_000,
        "rows",
        rows(JSON, broken=True),
        partial(read_labelled, format="skip-bad-rows"),
    ),
    Job("Label-first lines", 10_000, "rows", LINES, read_labelled),
    Job("fastText", 10_000, "rows", rows("__label__%d %s"), read_labelled),
    Job("Class folders", 1000, "files", class_folders, read_labelled),
    Job("Plain text", 10_000, "lines", LINES, read_texts),
    Job("Plain text on one line", 200_000, "words", one_line, read_texts),
    annotated("CoNLL-U", "pos"),
    annotated("Entity columns", "ner"),
    annotated("Trees", "constituency"),
    annotated("Senses", "word-sense"),
    annotated("Coreference", "coreference"),
    Job("Vectors as text", 10_000, "vectors", partial(vectors, binary=False), read_vectors),
    Job("Vectors in binary", 10_000, "vectors", partial(vectors, binary=True), read_vectors),
    Job("Tokenising", 5000, "lines", LINES, tokenise),
    Job("Tokenising one line", 100_000, "words", one_line, tokenise),
    Job("Vocabulary and ids", 10_000, "lines", LINES, number_words),
    Job("Bounds table", 100, "rows", sizes("--width 1-%d --depth 3 --length 20"), bounds),
    Job("Bounds of a long text", 1000, "words", sizes("--width 64 --depth 4 --length %d"), bounds),
)


def measured(work: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Return the seconds of CPU and the MiB that the work takes in a forked process."""
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    def child() -> None:
        peak, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        work(*arguments)
        seconds = time.process_time() - began
        results.put((seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024))

    process = context.Process(target=child)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)
    return results.get()


def main() -> None:
    jobs = [job for job in JOBS if any(word in job.name for word in sys.argv[1:] or [""])]
    print("| Job | Usual input | Seconds | At ten times | Ratio | MiB | At ten times | Ratio |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, job in enumerate(jobs):
            paths = [Path(folder, f"{number}-{scale}") for scale in range(3)]
            for path, size in zip(paths, (job.size // 20, job.size, 10 * job.size), strict=True):
                measured(job.write, path, size)
            job.work(paths[0])  # Loads what the job imports.
            gc.freeze()  # Or the collector would visit, and so copy, all of torch in each child.
            (seconds, memory), (longer, more) = (measured(job.work, path) for path in paths[1:])
            growth = more / max(memory, 1)
            print(
                f"| {job.name} | {job.size:,} {job.unit} | {seconds:.3f} | {longer:.2f} | "
                f"{longer / seconds:.1f} | {memory:.0f} | {more:.0f} | {growth:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
