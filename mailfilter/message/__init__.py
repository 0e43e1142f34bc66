"""Bytes to text to features, and the stamping of headers. No I/O."""
