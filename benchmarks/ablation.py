"""Time `seprank.ablate_context` against scoring each ablation whole, on the same windows.

    OMP_NUM_THREADS=1 python benchmarks/ablation.py --data imdb [--model mamba]

docs/reference/performance.md has the method and the results.
"""

import argparse
import time

import numpy as np
import torch

import seprank
from rnnscope.corpora import load_text


def whole(
    scorer: seprank.CausalScorer, found: seprank.ContextAblation, documents: list, *, each_gap: bool
) -> tuple[float, float]:
    """Return the time of plain passes, and the largest difference from the swap's losses."""
    places = {}
    for gap, at in found.items():
        for number, pair in enumerate(at.scored.document[:, 0].reshape(-1, 2)):
            start = at.scored.position[2 * number, 0] - gap
            key = (*pair, start, min(at.far_context or start, start), gap if each_gap else 0)
            places.setdefault(key, []).append((gap, slice(2 * number, 2 * number + 2)))
    began, worst = time.process_time(), 0.0
    for (*pair, start, kept_far, _), scored in places.items():
        end = min(len(documents[one]) for one in pair) - start
        at = torch.tensor([gap + one for gap, _ in scored for one in range(found.targets)])
        at = at.clamp(max=end - 1)
        ids = torch.tensor([documents[one][: start + at.max() + 1] for one in pair])
        far, rest = ids[:, start - kept_far : start], ids[:, start:]
        added = found[scored[0][0]].scored.added
        shuffled = np.isfinite(added["shuffle"][scored[0][1]]).any()
        losses = []
        for context in [far, far.flip(0), far[:, :0], *[far.flip(1)] * int(shuffled)]:
            read = torch.cat([torch.full((2, 1), scorer.start), context, rest[:, :-1]], dim=1)
            kept, rows = (at + context.shape[1]).unique(return_inverse=True)
            if each_gap:
                logits = scorer.model(read, use_cache=False).logits[:, kept]
            else:
                logits = scorer.model(read, use_cache=False, logits_to_keep=kept).logits
            logs = (logits / found.temperature).log_softmax(dim=-1)
            losses.append(-logs[torch.arange(2)[:, None], rows, rest[:, at]])
        first = (losses[1] - losses[0])[:, 0].numpy()
        worst = max(worst, np.abs(first - added["swap"][scored[0][1], 0]).max())
    return time.process_time() - began, worst


def small_mamba() -> seprank.CausalScorer:
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "num_hidden_layers": 2, "vocab_size": 256}
    return seprank.CausalScorer(transformers.MambaForCausalLM(transformers.MambaConfig(**sizes)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", default="imdb")
    parser.add_argument(
        "--model", default="distilbert/distilgpt2", help="or mamba, with no download"
    )
    parser.add_argument("--samples", type=int, default=8)
    options = parser.parse_args()
    texts = load_text(options.data).sample(500).texts
    if options.model == "mamba":
        scorer, documents = small_mamba(), [list(text.encode())[:600] for text in texts]
    else:
        scorer = seprank.CausalScorer(options.model)
        documents = list(map(scorer.encode, texts))
    scorer.model.eval()

    stages, began = {}, time.process_time()
    found = seprank.ablate_context(
        scorer,
        documents,
        samples=options.samples,
        progress=lambda stage, *_: stages.setdefault(stage, time.process_time()),
    )
    ours = time.process_time() - stages["ablating"]
    print(f"ablating: {ours:.1f} s, after {stages['ablating'] - began:.1f} s to prepare")
    for name, each_gap in (("each ablation whole", True), ("all gaps off one whole pass", False)):
        with torch.no_grad():
            seconds, worst = whole(scorer, found, documents, each_gap=each_gap)
        print(f"{name}: {seconds:.1f} s, {seconds / ours:.1f} times as long; within {worst:.0e}")


if __name__ == "__main__":
    main()
