"""What is measured, what is compared, and what the paper printed."""

NAME = "context-similarity"

# Every measured sentence has a pair at every distance, so all of a curve is about the same ones.
SHORTEST, LONGEST = 16, 40
DISTANCES = range(1, SHORTEST)
BANDS = {"near": range(1, 4), "far": range(10, LONGEST), "all": range(1, LONGEST)}
BLOCKS = 10
# A model is matched if its validation perplexity is within this share of the target.
TOLERANCE = 0.01

# Figure 3's models, as (depth, width over the narrowest), each with Table 3's average similarity.
PRINTED = {(1, 1): 0.25, (2, 1): 0.39, (3, 1): 0.48, (1, 2): 0.36, (1, 4): 0.38}
# Each effect is the first model's similarity less the second's.
EFFECTS = {
    "width": ((1, 4), (1, 1)),
    "depth": ((3, 1), (1, 1)),
    "depth over width": ((3, 1), (1, 4)),
}
