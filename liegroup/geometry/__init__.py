"""Where the words lie, how that bears on their action, and how long the initial state matters."""
