"""The separation-rank paper's experiments (§6), judged from finished studies."""

from . import context_similarity, depth_width, table_1

CLAIMS = (*table_1.CLAIMS, *depth_width.CLAIMS, *context_similarity.CLAIMS)

__all__ = ["CLAIMS"]
