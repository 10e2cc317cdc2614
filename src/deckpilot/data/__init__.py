"""Images, data sets and their augmentation."""
