"""The HTML pages that verify, discover, axioms and measure write."""
