"""ELAN's and Praat's files: reading their tiers, finding their recordings, and writing drafts into them."""

from auricle.data.annotations.elan_drafts import elan_text
from auricle.data.annotations.files import Recordings, is_annotation_file, read_document
from auricle.data.annotations.praat import praat_text
from auricle.data.annotations.tiers import DRAFT, Annotation, Tier, Utterance

__all__ = [
    "DRAFT",
    "Annotation",
    "Recordings",
    "Tier",
    "Utterance",
    "elan_text",
    "is_annotation_file",
    "praat_text",
    "read_document",
]
