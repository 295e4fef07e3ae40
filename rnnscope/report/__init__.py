"""Tables, figures and pages drawn from the libraries' results."""
