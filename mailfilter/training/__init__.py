"""Teach, guard and rebuild: from labelled messages to the published model."""
