"""The figures of `rnnscope discover`."""
