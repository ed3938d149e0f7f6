"""What a run tells people and trackers."""

from auricle.console import log
from auricle.progress import progress_bar
from auricle.reporting.artifacts import png_bytes, save_sounds, write_png
from auricle.reporting.listening import review_page, sound_card
from auricle.reporting.loggers.base import Logger
from auricle.reporting.report import template
from auricle.reporting.verdict import Finding, Verdict

__all__ = [
    "Finding",
    "Logger",
    "Verdict",
    "log",
    "png_bytes",
    "progress_bar",
    "review_page",
    "save_sounds",
    "sound_card",
    "template",
    "write_png",
]
