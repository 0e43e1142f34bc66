"""A spam filter that stands in front of your MTA and learns from your own mail."""

__version__ = "0.2.0"
