"""How input becomes scores during training: through explicit features, or through a kernel."""
