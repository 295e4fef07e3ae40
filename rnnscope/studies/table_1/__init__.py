"""Table 1 of the separation-rank paper: six models on six sentence classification sets."""
