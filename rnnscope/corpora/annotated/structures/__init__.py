"""The formats for trees, word senses and coreference."""
