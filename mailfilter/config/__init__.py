"""Settings. Reading the file is in `loading`, which workers have no need to import."""

from mailfilter.config.settings import Settings, Stages, Thresholds
from mailfilter.config.values import Address, Network

__all__ = ["Address", "Network", "Settings", "Stages", "Thresholds"]
