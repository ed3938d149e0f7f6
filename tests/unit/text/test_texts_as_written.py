"""Brackets, symbols and language models as people's files have them."""

import gzip

import pytest

from auricle.inference import LanguageModel
from auricle.text import Spelling, TextRules, Vocabulary
from ctc.segments import cut_segments
from support.made_up_speech import aligned, sentences, spoken


@pytest.mark.parametrize(
    ("text", "letters", "spelt"),
    [
        ("wa ka(n)da [y]ámi mo[ro]si sit(ting)", None, "wa kanda yámi morosi sitting"),
        ("a (laughs) b[noise] <unk>c d(2)", None, "a b c d"),
        ("a <ila al>ard", None, "a <ila al>ard"),
        ("<in qara> [noise]", "<>", "<in qara>"),
    ],
)
def test_brackets_in_a_word_are_no_tag(text, letters, spelt):
    assert TextRules(letters=letters, tag_brackets="[]<>()", brackets_in_words=True)(text) == spelt


def test_a_begun_runs_rules_take_all_brackets_for_tags():
    assert TextRules(tag_brackets="()")("ka(n)da") == "ka da"


def test_buckwalter_keeps_its_capitals():
    texts = ["Sayf wa sayf", "*ahaba <ilaY Al>arD"]
    rules = TextRules(tag_brackets="[]<>()", brackets_in_words=True)
    rules = Spelling(map(rules.without_tags, texts)).apply(rules)
    assert rules("Sayf sayf <ilaY Al>arD") == "Sayf sayf <ilaY Al>arD"


@pytest.mark.parametrize("write", [bytes, gzip.compress])
def test_an_arpa_file_without_a_sentence_end_is_read(tmp_path, write):
    unigrams = "-3\t<unk>\t0\n0\t<s>\t-0.3\n-1\tab\t-0.3\n-1\tba\t-0.3\n"
    arpa = f"\\data\\\nngram 1=4\nngram 2=1\n\n\\1-grams:\n{unigrams}\n\\2-grams:\n-0.4\tab ba\n\n\\end\\\n"
    (tmp_path / "lm.arpa").write_bytes(write(arpa.encode()))
    assert LanguageModel(tmp_path / "lm.arpa", Vocabulary.of("ab")).coverage(["ab ba"]) == 1


def test_words_in_brackets_train_if_they_were_read_and_a_remark_spoils_nothing():
    first, second = sentences(2)
    logits, _ = spoken([first, second], wrong=0)
    a, b = first.split(), second.split()
    text = f"{' '.join(a[:2])} ({' '.join(a[2:5])}) {' '.join(a[5:])} {' '.join(b[:3])} [pop gap] {' '.join(b[3:])}"
    alignment = aligned(logits, text)
    assert alignment.text == text
    assert [(each.clip.text, each.doubt) for each in cut_segments(alignment, 15, 0.35)] == [(first, ""), (second, "")]


@pytest.mark.parametrize("written", ["%", "&", "§", "1,250", "€"])
def test_a_symbol_or_a_number_gets_the_time_in_which_it_is_read(written):
    logits, starts = spoken(["abc defg hijk lmno pab"], wrong=0)
    word = aligned(logits, f"abc {written} lmno pab").words[1]
    assert (word.start, word.end) == pytest.approx((starts[1] / 50, starts[3] / 50), abs=0.1)


def test_a_symbol_that_is_not_read_spoils_nothing():
    logits, _ = spoken(["abc defg hijk"], wrong=0)
    assert [each.doubt for each in cut_segments(aligned(logits, "# abc defg hijk"), 15, 0.35)] == [""]


def test_letters_are_aligned_without_the_accents_that_the_model_lacks():
    logits, _ = spoken(["aei oae"], wrong=0)
    assert aligned(logits, "áèî õāë").words[1][1:] == aligned(logits, "aei oae").words[1][1:]
