"""Fixtures and settings for every test."""

import gc
import json
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rnnscope.cli import main

# With torch and the rest loaded, a full collection visits a million objects. Python's default
# makes one every few seconds.
gc.set_threshold(50_000, 20, 20)

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # What has been imported stays to the end.


def pytest_unconfigure():
    gc.freeze()  # Or Python would search it all again as it exits.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Give one worker all the files that read the ledger, so that it is worked out once."""
    from xdist.scheduler import LoadFileScheduling

    @cache
    def scope(file):
        return "ledger" if b"ledger_context" in (config.rootpath / file).read_bytes() else file

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return scope(super()._split_scope(nodeid))

    return Scheduling(config, log) if config.getvalue("dist") == "loadfile" else None


def list_operators_once():
    """torch lists its built-in operators dozens of times in each export, and they never change."""
    utils = sys.modules.get("torch._export.utils")
    listing = getattr(utils, "_materialize_cpp_cia_ops", None)
    if listing and not hasattr(listing, "cache_info"):
        utils._materialize_cpp_cia_ops = cache(listing)


def pytest_runtest_setup(item):
    list_operators_once()
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
    if item.get_closest_marker("triton"):
        pytest.importorskip("triton", reason="needs Triton, which the extra dev has on Linux")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's own cache and data, and off the network."""
    base = tmp_path_factory.getbasetemp()
    # The workers of one run share a cache, so that the built-in corpus is built once.
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    folder.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNNSCOPE_CACHE", os.fspath(folder))
        patch.setenv("RNNSCOPE_OFFLINE", "1")
        patch.delenv("RNNSCOPE_DATA", raising=False)
        patch.delenv("RNNSCOPE_MIRROR", raising=False)
        yield


@pytest.fixture(autouse=True)
def seeded_torch():
    """Fresh weights must not depend on which tests ran before."""
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference tables and real data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference tables and data in ../shared")
    return SHARED


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys):
    """Run the command in this process: ``cli("bounds", "--width", 3, ...)``."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def save_tiny_gpt():
    """Save an untrained Hugging Face model over a text's words: ``save_tiny_gpt(folder, text)``."""

    def save(folder, text):
        transformers = pytest.importorskip("transformers", reason="needs the extra hf")
        import tokenizers

        from rnnscope import models

        words = sorted(set(text.split()))
        ids = {word: number for number, word in enumerate(words)}
        splitter = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token=words[0]))
        splitter.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        transformers.PreTrainedTokenizerFast(tokenizer_object=splitter).save_pretrained(folder)
        sizes = {"vocab_size": len(words), "n_embd": 8, "n_layer": 1, "n_head": 1}
        config = transformers.GPT2Config(**sizes, bos_token_id=0, initializer_range=0.5)
        with models.seeded(0):
            transformers.GPT2LMHeadModel(config).save_pretrained(folder)

    return save
