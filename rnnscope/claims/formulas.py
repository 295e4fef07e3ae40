"""Each claim in symbols, true or not. ``^{…}`` is a superscript and ``_{…}`` a subscript."""

NOTATION = {
    "seprank": "R is the width, L the depth, n the sentence's length and m the size of a word "
    "vector. k = ⌊n/2⌋ words lie left of the cut. ((a, b)) counts the multisets of b things of a "
    "kinds.",
    "liegroup": "R_{w}h is the state after reading word w in state h, m the size of a word vector "
    "and n that of a state. Each test searches for a word x, and holds if its mean loss is under "
    "1%. Under all_states one x serves every state, as the axioms ask. Under per_state each state "
    "has its own.",
}

_EQ_23 = "rank ≥ min( ((R, F)), m^{k} ),  F = ((k, L − 1))"
_CLOSURE = "|R_{x}h − R_{w₂}R_{w₁}h| / |R_{w₂}R_{w₁}h|"

FORMULAS = {
    "svd-factorisation": "p(S₁, S₂) = Σ_{i ≤ K} λ_{i} u_{i}(S₁) v_{i}(S₂)",
    "probabilistic-rank": "min { K : p(S₁, S₂) = Σ_{i ≤ K} p(i) p(S₁ | i) p(S₂ | i) } = rank",
    "matricization-index": "row = 1 + Σ_{t} (d_{t} − 1) m^{|S₂| − t}",
    "equal-cut": "K_{middle} > min_{cut} K_{cut}",
    "single-layer": "rank ≥ R,  at L = 1",
    "two-layers": "rank ≥ ((min(m, R), k)),  at L = 2",
    "eq8-exponent": "F = (k + L − 2)! / ((L − 1)! k!)",
    "depth-bound": _EQ_23,
    "depth-bound-square": f"{_EQ_23},  at R = m",
    "depth-bound-continuous": f"{_EQ_23},  for words in ℝ^{{m}}",
    "table-2": "cell(R, L) = min( ((R, F)), m^{k} ),  at n = 4",
    "growth-in-width": "((R, F)) = Θ(R)",
    "growth-in-depth": "((R, F)) ≥ c^{L},  for some c > 1",
    "halting-rule": "N = min { l : p₁ + … + p_{l} ≤ 1 − ε },  p_{l} = vᵀS_{l}",
    "table-1": "accuracy(Adaptive-BiLSTM) ≥ the printed figure, on each set",
    "adaptive-gain": "accuracy(Adaptive-BiLSTM) − accuracy(BiLSTM) > 0",
    "short-range-width": "Δ_{width} score > Δ_{depth} score",
    "long-range-depth": "Δ_{depth} score > Δ_{width} score",
    "context-similarity": "cos(h_{i}, h_{j}) rises with R where |i − j| is small, and with L where "
    "it is large",
    "identity": "|R_{x}h − h| / |h| < 1%",
    "inverse": "|R_{x}R_{w}h − h| / |h| < 1%",
    "closure": f"{_CLOSURE} > 1%",
    "bracket": "|R_{x}h − b| / |b| > 1%,  b = R_{w₂}R_{w₁}h − R_{w₁}R_{w₂}h",
    "sentence-closure": f"{_CLOSURE} < 1%,  for w₁ and w₂ of one sentence",
    "composite-closure": "|R_{x}h − s| / |s| < 1%,  s = R_{wₜ} … R_{w₁}h",
    "composite-inverse": "|R_{x}s − h| / |h| < 1%,  s = R_{wₜ} … R_{w₁}h",
    "lie-group": "for all h:  R_{e}h = h,  R_{w⁻¹}R_{w}h = h,  R_{w₂}R_{w₁}h = R_{w₂·w₁}h",
    "parallel-transport": "(h_{t+1} − h_{t}) + γ_{wₜ}h_{t} = 0,  γ_{w} = 1 − R_{w}",
    "initial-state": "accuracy(h₀) ≈ accuracy(h₀′)",
    "dimension-strata": "loss(m, n) falls in steps as m grows against n",
    "latent-dimension": "argmin_{p} loss(P_{p}) is the same for the tests that hold",
    "accuracy-grid": "I_{n} / I_{m} = 1.76,  I_{θ} = mean of (∂a/∂θ)² / (a (1 − a))",
    "pretrained-vectors": "accuracy(frozen GloVe) ≈ 50% ≪ accuracy(end to end)",
    "cone-geometry": "cos(w₁, w₂) is small and positive within a sentence",
    "distance-predicts-action": "|R_{w₁}h − R_{w₂}h| / |h| follows |w₁ − w₂| more closely than "
    "cos(w₁, w₂)",
}
