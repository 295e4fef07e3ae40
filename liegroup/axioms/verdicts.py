"""The results in words. Every clause here follows from a number in the report."""

from collections.abc import Iterable, Mapping, Sequence

from rnnscope_core.results import listed, percent

from .results import AxiomResult, Control, Estimate
from .saturation import Saturation

GROUP_AXIOMS = ("identity", "inverse", "closure")
BARELY_MOVES = "But doing nothing passes too: the words barely move the state, so this says little."
SCOPE = (
    "This tests the whole state, with vectors that need not be words. To learn which group the "
    "real words form in the outputs, use discover_automaton or discover_representation (the "
    "command `rnnscope discover`)."
)
_RIVALS = {
    "untrained": "the untrained twin",
    "do_nothing": "doing nothing",
    "last_word": "the last word alone",
    "nearest_word": "the nearest real word",
    "matched_pairs": "pairing the same words across sentences",
}


def verdict_on_test(
    outcome: str,
    estimate: Estimate,
    fit_loss: float,
    controls: Mapping[str, Control],
    threshold: float,
) -> str:
    """Say how one test came out, and which controls do as well."""
    if outcome == "not_measured":
        return "Not measured: every target has zero norm, or one too small to count."
    loss = percent(estimate.loss)
    sentences = [
        {
            "holds": f"Holds ({loss}).",
            "borderline": f"Borderline ({loss}): the interval does not settle it.",
            "fails": f"Fails ({loss}): no better word was found.",
            "unreachable": f"Fails ({loss}), and provably: the cell cannot reach the targets.",
        }[outcome]
    ]
    if fit_loss < threshold <= estimate.loss:
        sentences.append(f"The words fit their own states ({percent(fit_loss)}) but not others.")
    rivals = {name: control for name, control in controls.items() if control.as_well}
    level = {name for name, one in rivals.items() if one.satisfied or one.loss <= estimate.loss}
    for is_level, one, many, ending in (
        (True, "does", "do", "as well or better"),
        (False, "is", "are", "not clearly worse"),
    ):
        named = [
            f"{_RIVALS[name]} ({percent(control.loss)})"
            for name, control in rivals.items()
            if (name in level) == is_level
        ]
        if named:
            sentences.append(f"{_capital(listed(named))} {many if named[1:] else one} {ending}.")
    if (twin := controls.get("untrained")) and twin.as_well is False:
        sentences.append(f"The untrained twin does worse ({percent(twin.loss)}).")
    if estimate.satisfied and (limited := controls.get("limited")) and not limited.satisfied:
        sentences.append(f"Words of a real word's length reach only {percent(limited.loss)}.")
    if outcome == "fails" and (free := controls.get("free_gates")):
        effect = "pass" if free.satisfied else "fail too"
        sentences.append(f"Free gates, which stand for any m, {effect} ({percent(free.loss)}).")
    if not estimate.satisfied and (group := controls.get("true_group")) and group.loss >= threshold:
        sentences.append("A true group fails it too.")
    return " ".join(sentences)


def verdict_on_group(tests: Mapping[str, AxiomResult], reading: str) -> str:
    """Say whether the group axioms hold, whether training has a part in it, and what was tested."""
    return f"{_verdict_on_axioms(tests, reading)} {SCOPE}"


def _verdict_on_axioms(tests: Mapping[str, AxiomResult], reading: str) -> str:
    axioms = [tests[name] for name in GROUP_AXIOMS if name in tests]
    if failed := [one for one in axioms if one.outcome in ("fails", "unreachable")]:
        return _verdict_on_failure(failed)
    settled = [one.name for one in axioms if one.outcome == "holds"]
    if unsettled := [name for name in GROUP_AXIOMS if name not in settled]:
        return f"Whether the group axioms hold is open: {listed(unsettled)} not settled."
    if reading == "per_state":
        verdict = (
            "Identity, inverse and closure hold when each state may have a word of its own, which "
            "is weaker than a group: that needs one word for all states."
        )
    else:
        verdict = "Input vectors exist that pass identity, inverse and closure on held-out states."
        if (nearest := tests["inverse"].controls.get("nearest_word")) and not nearest.satisfied:
            verdict += (
                " They do not show that one real word undoes another: the word nearest to each "
                f"inverse misses by {percent(nearest.loss)}."
            )
    if barely_moves(axioms):
        return f"{verdict} {BARELY_MOVES}"
    twins = {one.name: one.controls["untrained"] for one in axioms if "untrained" in one.controls}
    if not twins:
        return f"{verdict} No untrained twin was run."
    if behind := [name for name, twin in twins.items() if twin.as_well is False]:
        return f"{verdict} The untrained twin does worse on {listed(behind)}."
    if not all(twin.satisfied for twin in twins.values()):
        return f"{verdict} The untrained twin is not clearly worse."
    return f"{verdict} The untrained twin does as well, so this is no effect of training."


def barely_moves(results: Iterable[AxiomResult]) -> bool:
    """Whether doing nothing passes every one of these tests that it was tried on."""
    tried = [one.controls["do_nothing"] for one in results if "do_nothing" in one.controls]
    return bool(tried) and all(control.satisfied for control in tried)


def _verdict_on_failure(failed: Sequence[AxiomResult]) -> str:
    """Only a floor proves a failure, and a search that fails a true group shows nothing."""
    which = f"{listed([one.name for one in failed])} {'fail' if failed[1:] else 'fails'}"
    if proved := [one.name for one in failed if one.outcome == "unreachable"]:
        floor = f"a floor proves it of {listed(proved)}"
        return f"The group axioms fail on the whole state: {which}; {floor}."
    groups = [one.controls.get("true_group") for one in failed]
    if all(group and not group.satisfied for group in groups):
        return (
            f"Whether the group axioms hold is open: {which}, but with these settings so "
            "does a true group."
        )
    return f"The group axioms fail on the whole state, as far as the search shows: {which}."


def verdict_on_saturation(saturation: Saturation) -> str:
    """Say whether shutting the update gate gives an identity."""
    if not saturation.feasible:
        return "Saturation: no word pushes every update gate shut, which proves nothing either way."
    return (
        "Saturation: a word that only shuts the update gates, built with no search, has an "
        f"identity loss of {percent(saturation.loss)} at {saturation.norm_ratio:.3g} times a real "
        "word's norm."
    )


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
