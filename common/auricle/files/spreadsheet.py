"""Users' text in tables that a spreadsheet will open, where a cell such as `=1+1` would be run."""

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_QUOTES = set(',"\r\n')


def to_cell(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip("'").startswith(_STARTS_A_FORMULA) else cell


def from_cell(cell: str) -> str:
    """Undo `to_cell`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_STARTS_A_FORMULA) else cell


def to_manifest_cell(cell: str) -> str:
    """A space in front also makes it text, and SpeechBrain's reader skips that, unless the cell is in quotes."""
    return f" {cell}" if is_formula(cell) and not _NEEDS_QUOTES & set(cell) else cell


def from_manifest_cell(cell: str) -> str:
    return cell[1:] if cell.startswith(" ") and to_manifest_cell(cell[1:]) == cell else cell


def is_formula(cell: str) -> bool:
    return cell.startswith(_STARTS_A_FORMULA)
