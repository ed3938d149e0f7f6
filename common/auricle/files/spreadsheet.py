"""Users' text in tables that a spreadsheet will open, where a cell such as `=1+1` would be run."""

_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def to_cell(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.lstrip("'").startswith(_STARTS_A_FORMULA) else cell


def from_cell(cell: str) -> str:
    """Undo `to_cell`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_STARTS_A_FORMULA) else cell


def to_manifest_cell(cell: str) -> str:
    """A space in front also makes it text. SpeechBrain's reader skips that, where it would keep an apostrophe."""
    return f" {cell}" if cell.lstrip(" ").startswith(_STARTS_A_FORMULA) else cell


def from_manifest_cell(cell: str) -> str:
    return cell.removeprefix(" ") if cell.lstrip(" ").startswith(_STARTS_A_FORMULA) else cell
