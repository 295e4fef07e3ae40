"""The sets that go by a name: the built-in corpus and the public ones."""
