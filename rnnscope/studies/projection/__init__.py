"""The Lie paper's curves of loss against the latent dimension: its §4.3, and Figures 5 to 12."""
