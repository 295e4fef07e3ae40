"""The information that a language model carries across a gap."""
