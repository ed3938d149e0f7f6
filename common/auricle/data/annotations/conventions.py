"""What transcribers write that nobody said, as the CHAT conventions and many archives have it."""

import re

UNTRANSCRIBED = "not transcribed"
_EVENT = re.compile(r"(?<!\S)&=[\w:+-]+")  # as in &=laughs
_FILLER = re.compile(r"(?<!\S)&[-+~](?=\w)")  # &-um was said, without its mark
_ONLY_A_PLACEHOLDER = re.compile(r"\W*(x{3,}|yyy|www)\W*|0 ?[.?!]|[?*#]{3,}", re.IGNORECASE)
_GAP = re.compile(r"(?<![\w'])(xxx+|yyy)(?![\w'])|(?<!\S)(\?{3,}|\*{3,})(?!\S)")


def without_events(text: str) -> str:
    return " ".join(_FILLER.sub("", _EVENT.sub("", text)).split()) if "&" in text else text


def placeholder_in(text: str) -> str:
    """What stands for speech that was not written down, if anything. A model would learn to pass over such speech."""
    found = _ONLY_A_PLACEHOLDER.fullmatch(text) or _GAP.search(text)
    return found[0] if found else ""
