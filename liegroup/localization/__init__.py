"""Where a network keeps its state, in which irreps, and whether its outputs depend on that."""
