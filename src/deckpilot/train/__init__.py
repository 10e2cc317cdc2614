"""The PyTorch models, their checkpoints and their export."""
