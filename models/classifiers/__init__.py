"""Networks that label a text, and the scikit-learn estimator that trains them."""
