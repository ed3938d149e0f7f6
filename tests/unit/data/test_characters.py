import pytest

from auricle.text.characters import TextRules, Vocabulary, Word, frames_needed


@pytest.mark.parametrize(
    ("rules", "text", "expected"),
    [
        (TextRules(), "  “Don’t” stop—well-known, 'OK'? ", "don't stop well known ok"),
        (TextRules(), "Cafe\u0301", "caf\u00e9"),
        (TextRules(), "नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        (TextRules(case="keep", keep_punctuation=True), "Hi,\tA|B!", "Hi, A B!"),
        (TextRules(word_spaces=False), "你好， 世界。", "你好世界"),
        (TextRules("NFKC", "upper"), "ﬁve ５", "FIVE 5"),
        (TextRules(letters="':!|"), "ja' tz'i', onón:tsi !Xóõ |gam.", "ja' tz'i' onón:tsi !xóõ |gam"),
        (TextRules(letters=".%"), "it rose 3.5%!", "it rose 3.5%"),
        (TextRules(tag_brackets="[]<>()"), "[noise] good <unk> morning (laughs loudly)", "good morning"),
        (TextRules(tag_brackets="{}"), "{noise}good (morning)", "good morning"),
        (TextRules(), "[noise] good", "noise good"),  # as begun runs have it
        (TextRules(language="tr"), "IŞIK İÇİN I\u0307stanbul", "ışık için istanbul"),
        (TextRules(case="upper", language="az-Latn"), "ışık için", "IŞIK İÇİN"),
    ],
)
def test_text_rules(rules, text, expected):
    assert rules(text) == expected


def test_greedy_decoding_merges_repeats_before_dropping_blanks():
    vocabulary = Vocabulary.of("ab")
    frames = [vocabulary.ids.get(token, 0) for token in "|aa_ab_||_b__"]
    assert vocabulary.words(frames) == [Word("aab", 1, 6), Word("b", 10, 11)]
    assert vocabulary.encode("a c") == [3, 2, 1]
    assert Vocabulary.of("ab", word_spaces=False).decode([2, 2, 0, 2, 3]) == "aab"
    assert frames_needed("three") == 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Col·legi · 2", "col·legi 2"),
        ("ինչո՞ւ", "ինչու"),
        ("ג׳ירפה\u200f", "ג׳ירפה"),
        ("kǫʼ", "kǫʼ"),
        ("İz", "iz"),
        ("soft\u00adly", "softly"),
        ("می\u200cروم", "می\u200cروم"),
    ],
)
def test_marks_inside_words_do_not_split_them(text, expected):
    assert TextRules()(text) == expected


def test_a_bar_that_is_a_letter_is_not_the_space():
    vocabulary = Vocabulary.of("|gam a")
    assert vocabulary.decode(vocabulary.encode("|gam a|")) == "|gam a|"
