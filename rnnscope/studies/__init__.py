"""Studies: lists of independent, seeded trainings that resume where they stopped."""
