"""The tasks whose answers are structures: trees, senses of a marked word, and entities."""
