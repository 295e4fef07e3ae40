"""Tables and figures drawn from the libraries' results."""
