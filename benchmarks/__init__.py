"""Measurements. docs/accuracy.md and docs/speed.md have the results."""
