"""The separation rank of a given tensor: dense, a tensor train, or in CP form."""
