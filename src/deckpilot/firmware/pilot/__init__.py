"""The pilot: portable C that keeps a flight safe, whatever its controller wishes."""
