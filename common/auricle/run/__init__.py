"""The run folder: what it owns, what it began with, and how it stands."""

from auricle.config.command_line import load_settings
from auricle.run.context import RunContext
from auricle.run.folder import has_begun

__all__ = ["RunContext", "has_begun", "load_settings"]
