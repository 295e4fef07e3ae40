"""The separation-rank paper's §6.2: how alike are the states of the words of one sentence?

docs/findings/rank-and-context.md gives the results at the quick scale.

Method
------
A word's vector is the top layer's two states, each just after its direction has read the word. The
paper does not say which layer it draws, or what it counts as near or distant.

Sentences of 16 to 40 tokens are measured, so each has a pair at every distance drawn. A word is not
paired with itself. The paper measures one sentence. The maps show the first test sentence of 16 to
24 tokens with the fewest unknown words.

One control pairs the same two positions, with the second word taken from each other test sentence
of that length. So whatever is due to position alone is in the control too. The other control is the
same models at their first weights.

Training stops between two batches, when a moving average of the weights reaches the target on
validation text. The target is a Kneser–Ney trigram model's perplexity, or ``--perplexity``. A model
more than 1% off is flagged in the tables and figures, and left out of the changes.

Intervals add the variance between seeds to that between ten blocks of test sentences, with the
seeds' degrees of freedom. Changes are paired by seed and block.

The rule
--------
Each of three hypotheses says that a change is positive. The claim is ``confirmed`` if all three
intervals lie above zero, ``not_reproduced`` if one lies below, and otherwise ``inconclusive``. The
verdict is that of the plain cosine, as the paper states it. A second reading applies the same rule
beyond different sentences. A confirmed claim is marked if the untrained models meet the rule too. A
verdict needs two seeds in which the compared models met the target. If they ran and missed it, the
claim is ``inconclusive``.

Scale and data
--------------
The paper trains ELMo on the One Billion Word benchmark, and stops at a test perplexity of 40. It
does not state its seeds. It has widths 256, 512 and 1024 at depth 1, and depths 1, 2 and 3 at the
least width.

``--scale paper`` has the same sizes, 5 seeds, and 10,000 words with vectors of size 256. A rough
estimate of its time is 10 hours on one core. ``--scale quick`` has widths 32, 64 and 128, 3 seeds,
and 2,000 words with vectors of size 32.

Both read the set ``wikitext2``, unless ``--data`` names another set or a file. That set is
WikiText-2's validation and test files. They are pooled, put in lower case, and split 85/5/10 by
paragraph, so the parts share articles. With 2,000 words, 22% of the tokens are unknown, and the
perplexity does not compare with the paper's.
"""

from ..registry import Study
from . import plan, summary

STUDY = Study(plan.plan, summary.summarise, summary.figures, summary.CLAIMS)
