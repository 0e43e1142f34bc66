"""Measurements, through the public interface. docs/accuracy.md and docs/speed.md have the results."""
