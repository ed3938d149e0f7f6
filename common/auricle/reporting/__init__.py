"""What a run tells people and trackers."""

from auricle.progress import progress_bar
from auricle.reporting.artifacts import png_bytes, save_sounds, write_png
from auricle.reporting.console import log
from auricle.reporting.listening import review_page, sound_card
from auricle.reporting.loggers.base import Logger
from auricle.reporting.verdict import Verdict

__all__ = [
    "Logger",
    "Verdict",
    "log",
    "png_bytes",
    "progress_bar",
    "review_page",
    "save_sounds",
    "sound_card",
    "write_png",
]
