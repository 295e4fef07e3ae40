"""The ledger holds the two papers' claims, and this study tests none of them."""

CLAIMS = ()
