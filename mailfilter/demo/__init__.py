"""A tour of the real daemon before a stand-in MTA, with made-up mail."""
