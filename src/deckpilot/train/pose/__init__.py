"""Training a Frontnet: its samples, their augmentation, its loss and its recipes."""
