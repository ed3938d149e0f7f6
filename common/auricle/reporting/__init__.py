"""What a run tells people and trackers."""

from auricle.progress import progress_bar
from auricle.reporting.console import log
from auricle.reporting.exhibits import png_bytes, write_png
from auricle.reporting.loggers.base import Logger
from auricle.reporting.verdict import Verdict

__all__ = ["Logger", "Verdict", "log", "png_bytes", "progress_bar", "write_png"]
