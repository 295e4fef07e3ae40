"""Calling somebody else's torch model: its arguments, layout, state and precision."""
