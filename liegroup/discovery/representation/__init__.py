"""The matrices by which words act on a model's numeric outputs, and their Lie algebra."""
