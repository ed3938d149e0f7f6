"""Timed annotations: the files of ELAN, Praat, Raven and Audacity, and subtitles."""

from auricle.data.annotations.audacity import audacity_lines
from auricle.data.annotations.elan_drafts import elan_text
from auricle.data.annotations.files import Recordings, is_annotation_file, read_document
from auricle.data.annotations.praat import praat_text
from auricle.data.annotations.raven import read_selections
from auricle.data.annotations.raven_writing import raven_lines
from auricle.data.annotations.subtitles import srt_text, vtt_text
from auricle.data.annotations.tiers import DRAFT, Annotation, Tier, Utterance

__all__ = [
    "DRAFT",
    "Annotation",
    "Recordings",
    "Tier",
    "Utterance",
    "audacity_lines",
    "elan_text",
    "is_annotation_file",
    "praat_text",
    "raven_lines",
    "read_document",
    "read_selections",
    "srt_text",
    "vtt_text",
]
