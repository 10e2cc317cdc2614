"""From the integer network to tiled C and assembly for the GAP8 cluster."""
