"""Timed annotations: the files of ELAN, Praat, Raven and Audacity, subtitles, and speakers' turns."""

from auricle.data.annotations.audacity import audacity_lines
from auricle.data.annotations.drafts import unchecked_in
from auricle.data.annotations.elan_drafts import elan_text
from auricle.data.annotations.files import is_annotation_file, is_timed_file, read_document
from auricle.data.annotations.praat import praat_text
from auricle.data.annotations.raven import Selection, read_selections
from auricle.data.annotations.raven_writing import raven_lines
from auricle.data.annotations.record import note_draft
from auricle.data.annotations.recordings import Recordings
from auricle.data.annotations.rttm import read_turns, rttm_text, turns_of
from auricle.data.annotations.selections import read_timed_labels
from auricle.data.annotations.subtitles import srt_text, vtt_text
from auricle.data.annotations.template import Template
from auricle.data.annotations.tiers import DRAFT, UNKNOWN, Annotation, Document, Tier, Utterance

__all__ = [
    "DRAFT",
    "UNKNOWN",
    "Annotation",
    "Document",
    "Recordings",
    "Selection",
    "Template",
    "Tier",
    "Utterance",
    "audacity_lines",
    "elan_text",
    "is_annotation_file",
    "is_timed_file",
    "note_draft",
    "praat_text",
    "raven_lines",
    "read_document",
    "read_selections",
    "read_timed_labels",
    "read_turns",
    "rttm_text",
    "srt_text",
    "turns_of",
    "unchecked_in",
    "vtt_text",
]
