"""Settings. Reading the file is in `loading`, which workers have no need to import."""

from mailfilter.config.settings import Account, Journal, RecipientRule, Settings, Stages, Thresholds
from mailfilter.config.values import Address, Network

__all__ = [
    "Account",
    "Address",
    "Journal",
    "Network",
    "RecipientRule",
    "Settings",
    "Stages",
    "Thresholds",
]
