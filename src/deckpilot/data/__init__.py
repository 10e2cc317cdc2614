"""Images and tensors from files."""
