"""Fixtures and settings for every test."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from rnnscope.cli import main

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


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")
    if item.get_closest_marker("triton"):
        pytest.importorskip("triton", reason="needs Triton, which the extra dev has on Linux")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's own cache and data, and off the network."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RNNSCOPE_CACHE", os.fspath(tmp_path_factory.mktemp("cache")))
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
