"""Learn words as rotations, answer an analogy three ways, and seed a classifier with them.

The text is generated, so that the right answers are known. Any list of strings, or an open file,
can take its place.
"""

import random
import tempfile
from pathlib import Path

from rnnscope import models

ROLES = {
    ("king", "queen"): ["rules", "reigns", "decrees"],
    ("man", "woman"): ["works", "shops", "votes"],
    ("boy", "girl"): ["plays", "learns", "skips"],
}
PRONOUNS = [["he", "his", "him"], ["she", "her", "hers"]]

draw = random.Random(0).choice
texts = [
    f"{draw(PRONOUNS[side])} {pair[side]} {draw(verbs)}"
    for _ in range(100)
    for pair, verbs in ROLES.items()
    for side in (0, 1)
]

model = models.train_liegr(texts, sizes=4, window=1).model
print(f"{len(model.vocabulary)} words in {model.group}; 'king' is")
print(model.rotations("king")[0].cpu().numpy().round(2))
print("nearest to 'rules':", *(word for word, _ in model.nearest("rules", 2)))
for method in ("addition", "product", "bch"):
    (answers,) = model.analogies([("man", "king", "woman")], method, count=3)
    listed = ", ".join(f"{word} {cosine:.2f}" for word, cosine in answers)
    print(f"man is to king as woman is to, by {method}: {listed}")

with tempfile.TemporaryDirectory() as folder:
    model.export(vectors := Path(folder, "vectors.txt"))
    classifier = models.TextClassifier("lstm", embeddings=vectors, freeze_embeddings=True)
    classifier.fit(
        ["rules", "reigns", "plays", "learns"] * 10, ["court", "court", "school", "school"] * 10
    )
unseen = ["decrees", "skips"]
print(
    "words that had no label:", dict(zip(unseen, classifier.predict(unseen).tolist(), strict=True))
)
