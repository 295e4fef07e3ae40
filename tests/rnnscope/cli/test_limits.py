"""Past a limit the refusal is quick: each command here runs under a cap on memory and time."""

import json
import os
import subprocess
import sys
import zipfile
from gzip import compress

import pytest

from rnnscope import models
from rnnscope.models.language import RecurrentLM

CAPPED = """
import contextlib, gc, io, json, resource, signal, sys
gc.disable()  # The imports make no garbage, and searching them takes seconds.
import nltk, torch._dynamo
from rnnscope.cli import main
from rnnscope.models import TextClassifier

gc.freeze()
gc.enable()
with open("/proc/self/statm") as sizes:
    cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for line in sys.argv[1:]:
    signal.setitimer(signal.ITIMER_PROF, 10)  # Seconds of CPU, after which the process dies.
    try:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            main(line.split())
    except SystemExit as stop:
        print(json.dumps([line, [stop.code, said.getvalue()]]), flush=True)
"""
SIZE = "--width 3 --depth 2 --length 4 --dim 4"
TRAIN = "train --out new --device cpu"
WEIGHTS = "at most 1,000,000,000 weights"
REFUSALS = {
    f"bounds {SIZE} --width 1e19": f"at most {10**18:,}",
    f"bounds {SIZE} --width 1-999999999999": "at most 10,000 values",
    f"bounds {SIZE} --width 1-999 --depth 1-999": "at most 10,000 rows",
    f"certify {SIZE} --length 1000000000": "100,000",
    "certify --width 200 --depth 4 --length 20 --dim 200": "GiB",
    "certify --check huge.txt": f"at most {2**27:,} bytes",
    "design --rank 5 --length 4 --dim 4 --max-depth 1000000000": "256",
    "data inspect huge.txt": "limit of 1 GiB",
    "data inspect classes": "limit of 1 GiB",
    "data inspect treebank": "limit of 1 GiB",
    "data inspect bomb.zip": "limit of 1 GiB",
    "data inspect keys.jsonl": "the limit is 500",
    "data inspect deep.mrg": "limit of 1,000",
    "data inspect long.mrg": "may have 400 words",
    "data inspect long.conll": "may have 50,000 words",
    "study table-1 --summary --out studies --resume huge.txt": "limit of 256 MiB",
    f"{TRAIN} rows.csv --hidden-size 1000000000": WEIGHTS,
    f"{TRAIN} rows.csv --model lstm --hidden-size 1000 --depth 1000": WEIGHTS,
    f"{TRAIN} rows.csv --model transport --embedding-size {10**30}": WEIGHTS,
    f"{TRAIN} rows.csv --model tslm --hidden-size 1000000000": WEIGHTS,
    f"{TRAIN} rows.csv --model geonn --hidden-size 100000": WEIGHTS,
    f"{TRAIN} rows.csv --model sentiment --character-size 1000000000": WEIGHTS,
    f"{TRAIN} rows.csv --depth 1000000000": "depth must be at most 1,000",
    f"{TRAIN} rows.csv --model bilstm-lm --depth 1000000000": "depth must be at most 1,000",
    f"{TRAIN} rows.csv --model sentiment --depth 1000000000": "depth must be at most 1,000",
    f"{TRAIN} rows.csv --model liegr --sizes 100000": "268,435,456 entries",
    f"{TRAIN} rows.csv --embeddings line.txt.gz": "a line of vectors may have at most 1 MiB",
    f"{TRAIN} rows.csv --embeddings token.bin.gz": "a token may have at most 1 MiB",
    f"{TRAIN} ids.csv --validation 0 --test 0": "at most 10,000 classes",
    f"{TRAIN} ids.csv --validation 0 --test 0 --model sentiment": "at most 10,000 classes",
    f"{TRAIN} long.bio --validation 0 --test 0 --model ner": "at most 10,000 words",
    f"{TRAIN} short.conll --validation 0 --test 0 --model coreference --longest-mention 999": "500",
    "predict swollen hello": "far more than the",
    "predict described hello": "limit of 256 MiB",
    "predict model fine --device cpu --samples 1000000000": "at most 1,000",
    "measure model --device cpu --data rows.csv --size 1000000000": "2,048",
    f"measure model --device cpu --data rows.csv --length {10**30} --cut all": "Lower the size",
    "axioms model --data rows.csv --problems 1000000000": "67,108,864",
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


def write_inputs(folder):
    def document(words):
        return "#begin document (d)\n" + "d 0 0 a (1)\n" * words + "#end document\n"

    texts = {
        "rows.csv": "text,label\n" + "".join(f"a fine film {n} ok,{n % 2}\n" for n in range(40)),
        "ids.csv": "text,label\n" + "".join(f"a,{n}\n" for n in range(10_001)),
        "keys.jsonl": json.dumps(dict.fromkeys(map(str, range(501)), "a")),
        "deep.mrg": "(S " * 100_000,
        "long.mrg": f"(S {'(N a)' * 401})",
        "long.conll": document(50_001),
        "short.conll": document(2),
        "long.bio": "a B-X\n" * 10_001,
    }
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / "line.txt.gz").write_bytes(compress(b"a 1\n") + compress(b"b" * 2**20) * 2000)
    (folder / "token.bin.gz").write_bytes(compress(b"1 1\n") + compress(b"b" * 2**20) * 2000)
    with zipfile.ZipFile(folder / "bomb.zip", "w") as archive:
        archive.writestr("a.mrg", "(S (N a))")
        archive.getinfo("a.mrg").file_size = 2**31
    sparse = ["classes/a/1", "classes/b/1", "treebank/1.mrg", "treebank/2.mrg"]
    sizes = dict.fromkeys([*sparse, "described/checkpoint.json"], 2**30) | {"huge.txt": 2**32}
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("(S (N a))\n" * 2000)
        os.truncate(folder / name, size)

    words = models.Vocabulary(["<unk>", "a", "fine", "film", *map(str, range(40))], unknown="<unk>")
    for name in ("model", "swollen"):
        model = RecurrentLM(len(words), width=2)
        model.config["width"] = 2 if name == "model" else 10_000
        models.Checkpoint(model, words, models.Tokenizer()).save(folder / name)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("limits"))
    run = subprocess.run(
        [sys.executable, "-c", CAPPED, *REFUSALS],
        cwd=folder,
        env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr or f"too slow, after {run.stdout.splitlines()[-1:]}"
    return dict(map(json.loads, run.stdout.splitlines()))


@pytest.mark.parametrize("line", REFUSALS)
def test_the_refusal_names_the_limit(outcomes, line):
    status, said = outcomes[line]
    assert status == 2, said
    assert REFUSALS[line] in said.splitlines()[-1]
