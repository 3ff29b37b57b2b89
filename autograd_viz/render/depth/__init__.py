"""The gradients of a deep model, layer by layer."""
