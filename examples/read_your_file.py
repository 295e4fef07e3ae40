"""How is an untidy spreadsheet export read, and how is it split?"""

import tempfile
from pathlib import Path

from rnnscope.corpora import read_labelled

EXPORT = """Guest comments, May;
;
Comment;Sentiment
Lovely café;good
"Cold room;
no towels";bad
The "sea view" was a wall;bad
Friendly staff;good
Friendly staff;good
Noisy at night;bad
Would come again;good
"""

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "comments.csv")
    path.write_text(EXPORT, encoding="cp1252", newline="\r\n")
    comments = read_labelled(path)

print(comments.description)
for note in comments.notes:
    print("note:", note)

parts = comments.split(seed=0)
for name in ("train", "validation", "test"):
    part = getattr(parts, name)
    print(f"{name}: {list(zip(part.texts, part.labels, strict=True))}")
