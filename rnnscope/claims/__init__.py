"""The ledger of the two papers' claims."""
