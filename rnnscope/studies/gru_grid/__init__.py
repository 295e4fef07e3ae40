"""The Lie paper's grid of GRUs over (m, n): its §4.1 and §4.2, and Figures 2 to 4."""
