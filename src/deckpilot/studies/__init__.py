"""The demo and the experiments, each ending in a page."""
