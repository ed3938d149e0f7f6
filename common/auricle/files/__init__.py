"""Reading text as people save it, and writing files that are whole or absent and never replace someone's work."""

from auricle.files.atomic import (
    new_folder,
    read_json,
    sha256,
    staged_file,
    staged_folder,
    write_array,
    write_json,
    write_text,
)
from auricle.files.dependencies import kept_copy, note_dependency
from auricle.files.nesting import parse_json
from auricle.files.ownership import Outputs
from auricle.files.privacy import shareable_path
from auricle.files.reading import assuming_encoding, read_lines, read_text
from auricle.files.spreadsheet import from_cell, to_cell

__all__ = [
    "Outputs",
    "assuming_encoding",
    "from_cell",
    "kept_copy",
    "new_folder",
    "note_dependency",
    "parse_json",
    "read_json",
    "read_lines",
    "read_text",
    "sha256",
    "shareable_path",
    "staged_file",
    "staged_folder",
    "to_cell",
    "write_array",
    "write_json",
    "write_text",
]
