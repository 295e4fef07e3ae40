"""Which cells learn which state-tracking tasks, and the algebra that each network has."""
