"""Whether the cycles of an inexact machine are the model's own.

A fading memory that is cut off can close into a cycle by chance. That would put a subgroup in the
monoid which the model does not have.
"""

import numpy as np

from .classes import Classes
from .machine import Machine, Words, prefixes

_TRIED, _CHECKED, _LEAST_KEPT = 4000, 40, 0.8


def keeps_cycles(machine: Machine, classes: Classes, length: int, rng: np.random.Generator) -> bool:
    """Tell whether the model still goes round the machine's cycles after ``length`` words."""
    access = prefixes(machine.transitions)
    sequences: list[Words] = []
    for number in range(_TRIED):
        phrase = tuple(rng.integers(classes.words, size=1 + number % 12).tolist())
        step = np.arange(len(machine))
        for word in phrase:
            step = machine.transitions[step, word]
        settled = step
        for _ in range(len(machine).bit_length()):
            settled = settled[settled]
        if len(moving := settled[step[settled] != settled]):
            state = int(rng.choice(moving))
            head = access[state][0] + phrase * (length // len(phrase))
            here = int(machine.run(head + phrase)[-len(phrase) - 1]) if head else state
            ending = _telling_apart(machine, here, int(step[here]))
            sequences += [one for one in (head + ending, head + phrase + ending) if one]
        if len(sequences) >= 2 * _CHECKED:
            break
    if not sequences or classes.longest(most := max(map(len, sequences))) < most:
        return False
    expected = [machine.outputs[machine.run(one)[-1]] for one in sequences]
    return bool((classes.last(sequences) == expected).mean() >= _LEAST_KEPT)


def _telling_apart(machine: Machine, first: int, second: int) -> Words:
    """Return a shortest suffix after which two states of a least machine give different classes."""
    suffixes: dict[tuple[int, int], Words] = {(first, second): ()}
    queue = [(first, second)]
    for pair in queue:
        if machine.outputs[pair[0]] != machine.outputs[pair[1]]:
            break
        for word, after in enumerate(map(tuple, machine.transitions[list(pair)].T.tolist())):
            if after not in suffixes:
                suffixes[after] = (*suffixes[pair], word)
                queue.append(after)
    return suffixes[pair]
