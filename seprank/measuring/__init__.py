"""The separation rank of a trained model, measured on a sample of prefixes and suffixes."""
