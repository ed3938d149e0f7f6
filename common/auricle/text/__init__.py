"""Transcripts: normalising, spelling and scoring them, and n-gram models of them."""

from auricle.text.characters import SPACE_TOKEN, UNKNOWN_TOKEN, TextRules, Vocabulary, Word, as_tokens, frames_needed
from auricle.text.clip_scores import ClipScores, without_marks
from auricle.text.held_out import HeldOutText
from auricle.text.ngrams import write_ngram_model
from auricle.text.scoring import error_rates, worst_first
from auricle.text.significance import rate_interval
from auricle.text.spelling import Spelling
from auricle.text.tokenizer_files import languages_of, read_vocabulary, save_tokenizer

__all__ = [
    "SPACE_TOKEN",
    "UNKNOWN_TOKEN",
    "ClipScores",
    "HeldOutText",
    "Spelling",
    "TextRules",
    "Vocabulary",
    "Word",
    "as_tokens",
    "error_rates",
    "frames_needed",
    "languages_of",
    "rate_interval",
    "read_vocabulary",
    "save_tokenizer",
    "without_marks",
    "worst_first",
    "write_ngram_model",
]
