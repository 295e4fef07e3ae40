"""The ledger: every claim of the two papers, checked and written out."""
