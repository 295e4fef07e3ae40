"""The HTML pages that verify, axioms and measure write."""
