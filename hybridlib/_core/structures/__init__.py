"""How an example's labels depend on each other, and inference on them."""
