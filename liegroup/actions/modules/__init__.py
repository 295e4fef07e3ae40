"""Reading the caller's own modules: their states, their calling conventions and their words."""
