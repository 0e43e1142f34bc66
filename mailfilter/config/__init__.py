"""Settings: what they are, and how the YAML file is read."""

from mailfilter.config.loading import SettingsError, load, locate, needing_restart
from mailfilter.config.settings import Settings, Stages, Thresholds
from mailfilter.config.values import Address, Network

__all__ = [
    "Address",
    "Network",
    "Settings",
    "SettingsError",
    "Stages",
    "Thresholds",
    "load",
    "locate",
    "needing_restart",
]
