"""The GAP8 chip: its facts, a toolchain, a runtime, a simulator and a runner for GVSoC."""
