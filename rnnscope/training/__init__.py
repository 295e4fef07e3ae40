"""What ``rnnscope train`` and ``rnnscope predict`` do, for each family of models."""
