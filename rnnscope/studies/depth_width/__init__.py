"""Depth against width on six tasks: Figure 2 of the separation-rank paper."""
