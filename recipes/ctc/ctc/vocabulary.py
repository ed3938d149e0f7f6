"""Which tokens the model writes: those of the source's own head, or those of the training text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import auricle
from auricle.data import SPLITS, read_label
from auricle.export import read_model_file
from auricle.run import RunContext
from auricle.text import Spelling, TextRules, Vocabulary, read_vocabulary

AUTO = "auto"
SPELLING_FILE = "spelling.json"
_SPELLING_KEYS = ("case", "letters", "capitals")
_MOST_UNSEEN = 0.001  # a head that lacks a larger share of the text's characters does not fit it


class Alphabet(NamedTuple):
    vocabulary: Vocabulary
    rules: TextRules
    from_source: bool  # the source's head is kept


def choose_alphabet(
    run: RunContext,
    init_from: str | None,
    keep_head: bool | str,
    rules: TextRules,
    target_lang: str | None = None,
    tokens: str = "characters",
    subwords: int = 0,
) -> Alphabet:
    """A run that has checkpoints keeps the alphabet it began with, whatever data it is given later."""

    def choose() -> dict[str, Any]:
        count = subwords if tokens == "bpe" else 0
        vocabulary, own_rules, from_source = _choose(run, init_from, keep_head, rules, target_lang, count)
        facts = {"tokens": vocabulary.tokens, "blank": vocabulary.blank, "merges": vocabulary.merges}
        return facts | spelling_of(own_rules) | {"from_source": from_source}

    facts = run.began_with("vocabulary", choose)
    vocabulary = Vocabulary(facts["tokens"], facts["blank"], facts.get("merges", ()))
    spelling = {key: facts[key] for key in _SPELLING_KEYS if key in facts}
    return Alphabet(vocabulary, replace(rules, **spelling), facts["from_source"])


def spelling_of(rules: TextRules) -> dict[str, Any]:
    """What a run and its export keep of the rules, as it was found from the text."""
    return {key: getattr(rules, key) for key in _SPELLING_KEYS}


def with_letters(rules: TextRules, texts: Iterable[str]) -> TextRules:
    """With `letters=auto`, the marks and capitals that spell words in these texts. Otherwise those that it names."""
    if rules.letters == AUTO:
        return Spelling(map(rules.without_tags, texts)).apply(rules)
    return replace(rules, capitals="".join(filter(str.isupper, rules.letters or "")) or None)


def _choose(
    run: RunContext,
    init_from: str | None,
    keep_head: bool | str,
    rules: TextRules,
    target_lang: str | None,
    subwords: int,
) -> Alphabet:
    if subwords and not rules.word_spaces:
        raise auricle.InputError("tokens=bpe finds subwords within words. With word_spaces=False, use characters.")
    theirs = read_vocabulary(init_from, target_lang) if init_from else None
    text = run.manifests / "train.csv"
    finds_letters = rules.letters == AUTO
    rules = with_letters(rules, _transcripts(run))
    needs_their_head = keep_head is True or not run.trains
    if theirs is None and needs_their_head:
        wanted = f"for target_lang={target_lang}" if target_lang else "with a vocab.json"
        raise auricle.InputError(f"init_from={init_from} has no CTC head {wanted}. Fine-tune it first.")
    if theirs is not None and subwords and not theirs.merges and run.trains:
        if keep_head is True:
            raise auricle.InputError(f"The head of {init_from} has no subwords. Leave out keep_head or tokens=bpe.")
    elif theirs is not None and keep_head is not False:
        their_rules = _as_source_spells(rules, str(init_from), theirs, finds_letters)
        if needs_their_head or _fits(theirs, count_characters(text, their_rules)):
            auricle.log.info("Keeping the CTC head of %s, with its %d tokens.", init_from, len(theirs))
            return Alphabet(theirs, their_rules, from_source=True)
    rules = replace(rules, case="lower") if rules.case == "auto" else rules
    ours = Vocabulary.of(count_characters(text, rules), rules.word_spaces)
    if subwords:
        ours = ours.with_subwords((rules(line) for _, line in read_label(text, "wrd")), subwords)
    auricle.log.info("A new CTC head, with %d tokens: %s", len(ours), " ".join(ours.tokens[:100]))
    return Alphabet(ours, rules, from_source=False)


def _transcripts(run: RunContext) -> Iterator[str]:
    """Of every split: a letter that only the references have must not be lost from them."""
    manifests = (run.manifests / f"{split}.csv" for split in (*SPLITS, "trained_on"))
    return (text for manifest in manifests if manifest.is_file() for _, text in read_label(manifest, "wrd"))


def _as_source_spells(rules: TextRules, source: str, vocabulary: Vocabulary, finds_letters: bool) -> TextRules:
    stored = read_model_file(source, SPELLING_FILE)
    if finds_letters:
        for key in ("letters", "capitals"):
            both = dict.fromkeys((getattr(rules, key) or "") + (stored.get(key) or ""))
            rules = replace(rules, **{key: "".join(both) or None})  # type: ignore[arg-type]
    return replace(rules, case=stored.get("case") or _case_of(vocabulary)) if rules.case == "auto" else rules


def report_unseen(alphabet: Alphabet, manifest: Path) -> None:
    counts = count_characters(manifest, alphabet.rules)
    if unseen := sorted(alphabet.vocabulary.unseen(counts), key=lambda character: -counts[character]):
        listed = ", ".join(f"{character!r} (U+{ord(character):04X}) x {counts[character]}" for character in unseen[:30])
        auricle.log.warning("Unseen characters in the %s text, which the model cannot write: %s", manifest.stem, listed)


def count_characters(manifest: Path, rules: TextRules) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, text in read_label(manifest, "wrd"):
        counts.update(rules(text))
    return counts


def _case_of(vocabulary: Vocabulary) -> str:
    letters = "".join(token for token in vocabulary.tokens if len(token) == 1)
    return "upper" if letters.isupper() else "lower" if letters == letters.lower() else "keep"


def _fits(vocabulary: Vocabulary, counts: Counter[str]) -> bool:
    unseen = vocabulary.unseen(counts)
    fits = sum(counts[character] for character in unseen) <= _MOST_UNSEEN * counts.total()
    if not fits:
        auricle.log.warning("The source's CTC head does not fit this text: it lacks %s", " ".join(sorted(unseen)[:30]))
    return fits
