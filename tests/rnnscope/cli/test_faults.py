"""Wrong files, and faults of the machine: one line, no traceback, and nothing saved is lost."""

import errno
import io
import os
import random
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import seprank
from rnnscope import files, models
from rnnscope.cli import main
from rnnscope.models._files import write_atomically
from rnnscope.models.tasks import POSTagger

SIZE = "--width 3 --depth 2 --length 4 --dim 4"
TRAIN = "train rows.csv --model lstm --embedding-size 4 --hidden-size 4 --epochs 3 --out model"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("text,label\n" + "".join(f"a b {n},{n % 2}\n" for n in range(40)))
    return lambda line: cli(*line.split())


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


def errors(outcome):
    """Standard error, without the notes on the data and the lines of progress."""
    return [line for line in outcome.err.splitlines() if not line.startswith(("note:", "epoch"))]


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("content", [b"", random.Random(0).randbytes(999), b"[" * 9999], ids=len)
@pytest.mark.parametrize(
    "line",
    [
        *(f"train wrong/checkpoint.json --model {name} --out new" for name in models.TASKS),
        "train rows.csv --embeddings wrong/checkpoint.json --out new",
        "predict wrong hello",
        "measure wrong --data rows.csv",
        "axioms wrong --data rows.csv",
        "data inspect wrong/checkpoint.json",
        "verify --data wrong/checkpoint.json",
        "certify --check wrong/checkpoint.json",
        "study table-1 --summary --out new --resume wrong/checkpoint.json",
    ],
)
def test_an_empty_binary_or_wrong_file_is_named(run, line, content):
    Path("wrong").mkdir()
    Path("wrong/checkpoint.json").write_bytes(content)
    outcome = run(line)
    assert outcome.status == 2
    assert "checkpoint.json" in errors(outcome)[0]


@pytest.mark.parametrize("command", ["measure", "axioms"])
def test_a_model_of_the_wrong_kind_is_named(run, command):
    for model in models.LieGr(["a", "b"]), POSTagger({"words": ["<unk>"]}, labels=["N"]):
        models.Checkpoint(model).save("model")
        outcome = run(f"{command} model --data rows.csv")
        assert outcome.status == 2
        assert type(model).__name__ in errors(outcome)[0]


def test_an_unknown_users_home_is_a_missing_file(run):
    assert "no file or folder" in run(f"{TRAIN} --embeddings ~nobody-at-all/glove.txt").err


@pytest.mark.parametrize("allocate", [lambda: bytearray(2**62), lambda: torch.empty(2**58)])
def test_running_out_of_memory_takes_one_line(run, monkeypatch, allocate):
    monkeypatch.setattr(seprank, "certify", lambda **_: allocate())
    outcome = run(f"certify {SIZE}")
    assert (outcome.status, outcome.err.count("\n")) == (1, 1)
    assert "out of memory" in outcome.err


def test_a_bug_is_not_taken_for_a_lack_of_memory(run, monkeypatch):
    monkeypatch.setattr(seprank, "certify", failing(RuntimeError("planted")))
    with pytest.raises(RuntimeError, match="planted"):
        run(f"certify {SIZE}")


@pytest.mark.parametrize("number", [errno.EACCES, errno.EROFS, errno.ENOSPC])
@pytest.mark.parametrize(
    "line",
    [
        "train absent.csv --out a/b",
        "axioms absent --data absent.txt --out a/b",
        "measure absent --data absent.txt --out a/b",
        "measure absent --data absent.txt --plot a/b/rank.png",
        "verify --data absent.txt --out a/b",
        "study projection --data absent.txt --out a/b",
        f"certify {SIZE} --width 0 --out a/b/proof.json",
        f"bounds {SIZE} --width 0 --out a/b/table.md",
    ],
)
def test_a_folder_that_cannot_be_written_is_refused_first(run, monkeypatch, line, number):
    """Each line holds a second mistake, which the work would meet at once."""
    opening, refuse = Path.open, failing(OSError(number, os.strerror(number)))
    monkeypatch.setattr(
        Path,
        "open",
        lambda path, mode="r", *a, **k: (refuse if "x" in mode else opening)(path, mode, *a, **k),
    )
    outcome = run(line)
    (said,) = errors(outcome)
    assert said.startswith(f"error: {Path('a/b')}")
    assert said.endswith(f"cannot write there: {os.strerror(number)}")
    assert outcome.status == (1 if number == errno.ENOSPC else 2)


@pytest.mark.parametrize("writes", [1, 3, 4], ids=["an epoch", "the weights", "the description"])
@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        (KeyboardInterrupt(), 130, "Stopped."),
        (OSError(errno.ENOSPC, "No space left"), 1, "No space left"),
        (OSError(errno.EROFS, "Read-only"), 2, "Read-only"),
    ],
)
def test_a_fault_while_saving_loses_nothing(run, monkeypatch, fault, status, said, writes):
    assert run(f"{TRAIN} --epochs 1").status == 0
    before, done = contents("model"), []
    with monkeypatch.context() as patch:
        patch.setattr(
            os, "fsync", lambda _: failing(fault)() if done[writes - 1 :] else done.append(1)
        )
        outcome = run(f"{TRAIN} --overwrite")
    (line,) = errors(outcome)
    assert outcome.status == status
    assert said in line
    assert contents("model").items() >= before.items()
    assert not list(Path("model").glob("*.part"))

    again = []
    monkeypatch.setattr(os, "fsync", again.append)
    assert run(f"{TRAIN} --overwrite").status == 0
    assert len(again) == 3 - min(writes, 3) + 2  # The epochs not yet saved, and the checkpoint.


def start(line, folder, **options):
    """Run the command in a process whose output is buffered and takes only ASCII."""
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUNBUFFERED": ""}
    command = [sys.executable, "-m", "rnnscope", *line.split()]
    return subprocess.run(command, cwd=folder, env=environment, stderr=subprocess.PIPE, **options)


def test_a_closed_pipe_does_not_stop_the_saving(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    outcome = start(f"certify {SIZE} --out proof.json", tmp_path, stdout=writer)
    os.close(writer)
    assert outcome.returncode == 0
    assert outcome.stderr.splitlines()[-1] == b"Saved the certificate in proof.json"
    assert seprank.recheck(tmp_path / "proof.json").exact


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_takes_one_line(tmp_path):
    with open("/dev/full", "wb") as full:
        outcome = start(f"bounds {SIZE} --json", tmp_path, stdout=full)
    assert (outcome.returncode, outcome.stderr) == (1, b"error: No space left on device\n")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_redirected_output_is_utf_8_and_a_terminal_gets_escapes(tmp_path, monkeypatch, is_terminal):
    class Device(io.BytesIO):
        def isatty(self):
            return is_terminal

    out, err = (io.TextIOWrapper(Device(), encoding="cp1252") for _ in range(2))
    monkeypatch.setattr(sys, "stdout", out)
    monkeypatch.setattr(sys, "stderr", err)
    (tmp_path / "rows.csv").write_text("text,label\né好,a\nblack tea,b\n", encoding="utf-8")
    for name in ("rows.csv", "é好"):
        with pytest.raises(SystemExit):
            main(["data", "inspect", str(tmp_path / name)])
    expected = b"\xe9\\u597d" if is_terminal else "é好".encode()
    assert expected in out.buffer.getvalue()
    assert expected in err.buffer.getvalue()


def test_a_denied_folder_is_tried_once_on_windows_too(tmp_path, monkeypatch):
    """There ``os.access`` allows the folder, so an older ``tempfile`` tries name after name."""
    tries = []

    def deny(*_, **__):
        tries.append(1)
        raise PermissionError(errno.EACCES, "Access is denied")

    windows = SimpleNamespace(**vars(os) | {"name": "nt", "open": deny})
    monkeypatch.setattr(tempfile, "_os", windows)
    monkeypatch.setattr(tempfile, "TMP_MAX", 50)
    monkeypatch.setattr(Path, "open", deny)
    for write in (
        lambda: files.require_writable(tmp_path),
        lambda: files.write_atomically(tmp_path / "proof.json", b""),
        lambda: write_atomically(tmp_path / "weights", b""),
    ):
        tries.clear()
        with pytest.raises(PermissionError):
            write()
        assert tries == [1]


def test_the_version_is_the_installed_one(cli):
    outcome = cli("--version")
    assert (outcome.status, outcome.out) == (0, f"rnnscope {version('rnnscope')}\n")
