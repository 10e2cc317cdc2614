"""Geocentric pose: heights, scale and angle from one oblique satellite image."""
