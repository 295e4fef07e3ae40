"""Run every CUDA test and benchmark in under 10 minutes, and write the results as JSON.

    python benchmarks/gpu.py [--out build/gpu.json] [--device cpu]

It needs no network, and rnnscope need not be installed. Each part runs in a process of its own,
with a time limit. One that lacks a package is skipped, and the file names the package.
``--device cpu`` is a rehearsal at tiny sizes. The exit status is 1 if a part failed or ran out of
time, if none could run, or if a GPU missed a target or lacks Triton to check one.

``make gpu`` runs it. The parts are:

    machine      names the GPU and torch's version
    tests        every test marked cuda
    adaptive     AdaptiveBiLSTM, forward and backward, against nn.LSTM, its plain loop and the CPU
    cells        MinGRU, SelectiveSSM and DeltaNet, forward and backward, against their loops
    training     an epoch of three classifiers against the CPU, and mixed precision against float32
    probe        check_axioms on two GRUs, against the CPU
    elimination  a rank modulo a prime, against NumPy
    compiled     AdaptiveBiLSTM under torch.compile(fullgraph=True), against itself uncompiled

docs/reference/performance.md says what it needs, and how to read its results.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[1]
# Each part's seconds. What one leaves unused goes to the next.
LIMITS = {
    "machine": 30,
    "tests": 190,
    "adaptive": 50,
    "cells": 40,
    "training": 80,
    "probe": 60,
    "elimination": 60,
    "compiled": 80,
}
MISSING = re.compile(r"ModuleNotFoundError: (No module named '(?!rnnscope|seprank|liegroup)[^']+')")


def lay_out(folder: Path) -> None:
    """Copy the packages to where pip would put them, which makes models/ ``rnnscope.models``."""
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    caches = shutil.ignore_patterns("__pycache__")
    for package, source in settings["tool"]["setuptools"]["package-dir"].items():
        target = folder.joinpath(*package.split("."))
        shutil.copytree(ROOT / source, target, ignore=caches, dirs_exist_ok=True)
    version = settings["project"]["version"]
    (record := folder / f"rnnscope-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: rnnscope\nVersion: {version}\n")


def run(arguments: list[Any], folder: Path, seconds: float) -> dict[str, Any]:
    """Run Python on the packages in ``folder``. Figures printed before a failure are kept."""
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "RNNSCOPE_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
    command, start = [sys.executable, "-P", *arguments], time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        streams: dict[str, Any] = {"stdout": log, "stderr": log}
        try:
            done = subprocess.run(command, cwd=ROOT, env=environment, timeout=seconds, **streams)
            status = "failed" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            status = "out of time"
        log.seek(0)
        output = log.read()
    figures = [json.loads(line) for line in re.findall(r'^\{".*\}$', output, re.MULTILINE)]
    result = {"status": status, "seconds": round(time.monotonic() - start, 1), "figures": figures}
    if status == "failed" and (missing := MISSING.search(output)):
        return result | {"status": "skipped", "reason": missing[1]}
    return result if status == "passed" else result | {"output": output[-8000:]}


def run_tests(folder: Path, seconds: float) -> dict[str, Any]:
    """Collect only the files that hold a CUDA test, and give each test's outcome."""
    files = [p for p in sorted(ROOT.glob("tests/**/test_*.py")) if b"mark.cuda" in p.read_bytes()]
    record = folder / "tests.xml"
    options = ["-v", "--tb=short", "--continue-on-collection-errors", f"--junitxml={record}"]
    start = "import pytest; raise SystemExit(pytest.main())"  # Unlike -m, this names what it lacks.
    result = run(["-c", start, "-m", "cuda", *options, *files], folder, seconds)
    if not record.exists() or not (tests := read_tests(record)):
        return result
    statuses = {test["status"] for test in tests}
    status = next(one for one in ("failed", "passed", "skipped") if one in statuses)
    skipped = sorted({test["reason"] for test in tests if test["status"] == "skipped"})
    return result | {"status": status, "reason": "; ".join(skipped), "tests": tests}


def read_tests(record: Path) -> list[dict[str, str]]:
    tests = []
    for case in ElementTree.parse(record).iter("testcase"):
        test = {"name": f"{case.get('classname')}::{case.get('name')}", "status": "passed"}
        for event in case:
            if missing := MISSING.search(event.text or ""):
                test |= {"status": "skipped", "reason": missing[1]}
            elif event.tag in ("skipped", "failure", "error"):
                status = "skipped" if event.tag == "skipped" else "failed"
                test |= {"status": status, "reason": event.get("message", "")}
        tests.append(test)
    return tests


def show_targets(parts: dict[str, Any]) -> bool:
    """Print each figure that has a target, and tell whether all were met."""
    figures = [one for result in parts.values() for one in result["figures"] if "target" in one]
    for one in figures:
        print(
            f"{one['case']}: {one['ratio']:.2f} times the speed of {one['baseline']}; "
            f"target {one['target']}: {'met' if one['met'] else 'MISSED'}"
        )
    return all(one["met"] for one in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu.json")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    parts: dict[str, Any] = {}
    deadline = time.monotonic()
    with tempfile.TemporaryDirectory() as name:
        lay_out(folder := Path(name))
        for part, limit in LIMITS.items():
            deadline += limit
            seconds = deadline - time.monotonic()
            script = [ROOT / "benchmarks" / "gpu_timings.py", part, "--device", options.device]
            result = run_tests(folder, seconds) if part == "tests" else run(script, folder, seconds)
            print(f"{part}: {result['status']} in {result['seconds']} s", result.get("reason", ""))
            if part == "machine" and result["status"] == "failed":
                sys.exit(result["output"].strip())
            parts[part] = result
            document = {"version": 1, "rehearsal": options.device == "cpu", "parts": parts}
            partial = options.out.with_suffix(".partial")
            partial.write_text(json.dumps(document, indent=1))
            partial.replace(options.out)
    unchecked = any("triton" in one.get("reason", "") for one in parts.values())
    met = show_targets(parts) and not unchecked
    if options.device == "cpu":
        print("This was a rehearsal, so its figures mean nothing.")
    print(f"Wrote {options.out}")
    statuses = {result["status"] for part, result in parts.items() if part != "machine"}
    sys.exit(0 if statuses - {"skipped"} == {"passed"} and (met or options.device == "cpu") else 1)


if __name__ == "__main__":
    main()
