"""Whether the model listens. A falling loss does not show it: the questions and the language alone bring it down."""

from collections.abc import Mapping
from typing import Any

from auricle.reporting import Verdict

from .scores import GAIN

_REAL_GAIN = 0.1  # an interval that reaches from zero to above this says nothing either way
_ONE_ANSWER = 0.9  # of all answers


def judge_listening(usual: Verdict, valid: list[dict[str, Any]]) -> Verdict:
    """From the latest validation's shuffled control, for each set and task that is scored apart."""
    if not valid or valid[-1]["step"] == 0 or "commonest_share" not in valid[-1]:
        return usual
    line = valid[-1]
    measured = [name.removesuffix(GAIN) for name in line if name.rpartition("/")[2] == GAIN]
    parts = [prefix for prefix in measured if prefix] or measured  # the parts say more than their sum
    doubted = [prefix for prefix in parts if line[f"{prefix}{GAIN}_low"] <= 0]
    deaf = [prefix for prefix in doubted if line[f"{prefix}{GAIN}_high"] < _REAL_GAIN]
    heard = [prefix for prefix in parts if prefix not in doubted]
    good_news = f" {_answers(heard)} are better with the true audio than with another clip's." if heard else ""
    if deaf:
        found = f"{_answers(deaf)} are no better with the true audio than with another clip's.{_sameness(line, deaf)}"
        advice = "Train for longer, or try another encoder or more encoder_layers."
        return Verdict("ignores the audio", f"{found} {advice}{good_news} {usual.reason}")
    if parts and not doubted:
        return Verdict(usual.word, usual.reason + good_news)
    if any(name.startswith("shuffled_") for name in line):
        doubt = f"{_answers(doubted)} may not depend on the audio: there are too few validation clips to tell."
    else:
        doubt = "Whether the answers depend on the audio is unmeasured: that takes --shuffled_control=True."
    word = "unmeasured" if usual.word == "learning" else usual.word
    return Verdict(word, f"{usual.reason} {doubt}{_sameness(line, doubted or [''])}{good_news}")


def _answers(prefixes: list[str]) -> str:
    names = ", ".join(prefix.removesuffix("/") for prefix in prefixes)
    return f"The answers for {names}" if names else "The answers"


def _sameness(line: Mapping[str, Any], prefixes: list[str]) -> str:
    share = min(line[f"{prefix}commonest_share"] for prefix in prefixes)
    return f" {share:.0%} of them are one and the same answer." if share >= _ONE_ANSWER else ""
