"""How an example's labels depend on each other: inference, and how the hinge's q is held."""
