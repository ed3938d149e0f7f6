import gzip
import itertools
import math
import sys
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from auricle import InputError
from auricle.inference import LanguageModel, Rescoring, Search, Tuning, make_decoder
from auricle.inference.decoding import cutting_at_pauses, decode_stream
from auricle.text import Vocabulary, write_ngram_model

LETTERS = Vocabulary.of("abcehlotsá")


def scores(frames, vocabulary=LETTERS, sure=12):
    return sure * np.eye(len(vocabulary), dtype=np.float32)[[vocabulary.ids.get(token, 0) for token in frames]]


def doubting(frames, at, rival, gap, vocabulary=LETTERS):
    logits = scores(frames, vocabulary, sure=30)
    logits[at, vocabulary.ids[rival]] = 30 - gap
    return logits


def text(logits, vocabulary=LETTERS, **search):
    return vocabulary.separator.join(word.text for word in make_decoder(vocabulary, Search(**search))(logits))


def arpa(path, **unigrams):
    grams = "".join(f"{score}\t{word}\t0\n" for word, score in {"<s>": -1, "</s>": -1, **unigrams}.items())
    head = f"\\data\\\nngram 1={len(unigrams) + 2}\nngram 2=1\n"
    path.write_text(f"{head}\n\\1-grams:\n{grams}\n\\2-grams:\n-1\t<s> </s>\n\n\\end\\\n")
    return str(path)


@pytest.fixture(params=["words", "characters"])
def lm(request, tmp_path):
    sentences = ["the cat sat", "a cat has a hat", "the cat eats"] * 3
    split = str.split if request.param == "words" else lambda sentence: sentence.replace(" ", "|")
    write_ngram_model(map(split, sentences), 3, tmp_path / "m.arpa")
    return str(tmp_path / "m.arpa")


@pytest.mark.parametrize("search", [{}, {"beam_size": 4}, {"hot_words": ("abb", "hot")}, {"lm_weight": 0.1}])
def test_a_stream_decodes_as_the_whole_does_with_the_greedy_times(search, lm):
    decode = make_decoder(LETTERS, Search(**search, lm=lm if "lm_weight" in search else None))
    words = list(decode_stream(np.array_split(scores("_aab_b|_c__|_" * 400), 7), decode, LETTERS))
    assert [word for word, _ in words] == [
        word for at in range(0, 5200, 13) for word in [("abb", at + 1, at + 6), ("c", at + 8, at + 9)]
    ]
    assert all(0.99 < confidence <= 1 for _, confidence in words)


def test_a_stream_is_not_cut_inside_the_word_after_a_long_silence():
    logits = scores("_" * 1495 + "h_el_lo|")
    words = decode_stream([logits[:1500], logits[1500:]], make_decoder(LETTERS, Search()), LETTERS)
    assert [word.text for word, _ in words] == ["hello"]


def test_beam_search_finds_the_likeliest_text_where_greedy_decoding_does_not():
    vocabulary, rng, greedy_misses = Vocabulary(["<pad>", "a", "b"]), np.random.default_rng(0), 0
    for _ in range(10):
        frames = torch.tensor(rng.normal(size=(5, 3)), dtype=torch.float32).log_softmax(-1).numpy()
        totals = {}
        for path in itertools.product(range(3), repeat=5):
            written = vocabulary.decode(path)
            totals[written] = totals.get(written, 0) + math.exp(frames[range(5), path].sum())
        assert text(frames, vocabulary, beam_size=200) == max(totals, key=totals.get)
        greedy_misses += text(frames, vocabulary) != max(totals, key=totals.get)
    assert greedy_misses


def test_a_language_model_settles_a_close_call_and_lets_unseen_words_out(lm):
    logits = doubting("the|cot|sat", 5, "a", 1)
    assert (text(logits), text(logits, lm=lm)) == ("the cot sat", "the cat sat")
    rng = np.random.default_rng(0)
    for _ in range(20):
        frames = np.repeat(rng.choice(list("abcehlotsá__|"), 20), rng.integers(1, 4, 20))
        logits = scores(frames, sure=40)
        assert text(logits, lm=lm) == text(logits)
    assert text(scores("")[:0], lm=lm) == text(scores("____"), lm=lm) == ""


def test_the_weight_is_on_natural_logarithms_and_the_bonus_on_words(tmp_path):
    path = arpa(tmp_path / "m.arpa", cat=-1, cot=-3, a=-1, b=-1, ab=-2)
    tipping = 0.5 * 2 * math.log(10)
    assert [text(doubting("cot", 1, "a", tipping + step), lm=path) for step in (-0.05, 0.05)] == ["cat", "cot"]
    assert [text(doubting("a_b", 1, "|", 1.5 + step), lm=path) for step in (-0.05, 0.05)] == ["a b", "ab"]


def test_a_model_in_another_case_or_with_decomposed_accents_still_counts(tmp_path):
    path = arpa(tmp_path / "m.arpa", **{unicodedata.normalize("NFD", "CÁT"): -1, "COT": -5, "X": -1})
    assert text(doubting("cot", 1, "á", 2), lm=path) == "cát"
    assert LanguageModel(path, LETTERS).coverage(["cát cot", "hat cát"]) == 0.75


@pytest.mark.parametrize(
    "saved",
    [
        lambda content: content.encode("utf-8-sig"),
        lambda content: content.encode("utf-16"),
        lambda content: content.replace("\n", "\r\n").encode(),
        lambda content: f"Made by some toolkit.\n\n{content}".encode(),
        lambda content: gzip.compress(content.encode()),
    ],
)
def test_an_arpa_file_works_however_it_was_saved(tmp_path, saved):
    path = Path(arpa(tmp_path / "m.arpa", cát=-1, cot=-5))
    path.write_bytes(saved(path.read_text()))
    assert text(doubting("cot", 1, "á", 2), lm=str(path)) == "cát"


@pytest.mark.parametrize("kind", ["probing", "trie"])
def test_kenlms_binary_files_work(kind):
    """KenLM made them from a model with cat at -1 and cot at -5."""
    pytest.importorskip("flashlight.lib.text.decoder.kenlm")
    assert text(doubting("cot", 1, "a", 2), lm=str(Path(__file__).with_name(f"cat_{kind}.bin"))) == "cat"


def test_arpa_files_need_no_compiled_decoder_and_binary_ones_name_their_extra(lm, monkeypatch):
    monkeypatch.setitem(sys.modules, "flashlight.lib.text.decoder.kenlm", None)
    assert text(doubting("the|cot|sat", 5, "a", 1), lm=lm) == "the cat sat"
    with pytest.raises(InputError, match="'lm' extra"):
        text(scores("cat"), lm=str(Path(__file__).with_name("cat_trie.bin")))


def test_flashlights_decoder_finds_the_same_texts(tmp_path):
    kenlm = pytest.importorskip("flashlight.lib.text.decoder.kenlm")
    from flashlight.lib.text.dictionary import Dictionary
    from torchaudio.models.decoder import ctc_decoder

    sentences = ["the|cat|sat", "a|cat|has|a|hat", "the|colt|eats", "bob|lost|the|ball"]
    write_ngram_model(sentences, 4, tmp_path / "m.arpa")
    path = str(tmp_path / "m.arpa")
    scorer = kenlm.KenLM(path, Dictionary(LETTERS.tokens))
    theirs = ctc_decoder(
        None, LETTERS.tokens, scorer, lm_weight=math.log(10), beam_size=100, log_add=True, blank_token="<pad>"
    )
    rng = np.random.default_rng(0)
    mended = 0
    for sentence in sentences * 2:
        logits = scores("_".join(sentence) + "___", sure=5)
        logits[:-1] += rng.normal(0, 1.6, logits[:-1].shape)
        logits[-1, LETTERS.blank] = 30  # it does not add up a text's two endings
        ((best,),) = theirs(torch.from_numpy(logits).log_softmax(-1)[None])
        expected = "".join(theirs.idxs_to_tokens(best.tokens)).replace("|", " ").split()
        assert text(logits, lm=path, lm_weight=1.0, word_bonus=0.0, beam_size=100).split() == expected
        mended += text(logits).split() != expected
    assert mended > 4


@pytest.mark.parametrize("units", ["words", "characters", "tokens"])
def test_subword_tokens_take_any_kind_of_model(tmp_path, units):
    vocabulary = Vocabulary([*LETTERS.tokens, "the", "ca", "co", "at"])
    sentence = {"words": ["the", "cat", "sat"], "characters": "the|cat|sat"}
    sentence["tokens"] = ["the", "|", "ca", "t", "|", "s", "at"]
    write_ngram_model([sentence[units]] * 3, 3, tmp_path / "m.arpa")
    frames = ["the", "|", "co", "t", "|", "s", "at"]
    heard = [
        text(doubting(frames, 2, "ca", gap, vocabulary), vocabulary, lm=str(tmp_path / "m.arpa")) for gap in (1, 25)
    ]
    assert heard == ["the cat sat", "the cot sat"]


def test_files_that_do_not_fit_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("the cat sat\n")
    (tmp_path / "cut.arpa").write_text(Path(arpa(tmp_path / "m.arpa", cat=-1)).read_text()[:-25])
    (tmp_path / "odd.arpa").write_text((tmp_path / "m.arpa").read_text().replace("<s> </s>", "<s> dog"))
    with pytest.raises(InputError, match="<s> dog' is not a 2-gram"):
        text(scores("cat"), lm=str(tmp_path / "odd.arpa"))
    for name, message in (("notes.txt", "not an n-gram model"), ("cut.arpa", "not an n-gram"), ("gone", "no file")):
        with pytest.raises(InputError, match=message):
            text(scores("cat"), lm=str(tmp_path / name))
    with pytest.raises(InputError, match=r"does not fit.*кот"):
        text(scores("cat"), lm=arpa(tmp_path / "m.arpa", кот=-1))


def test_a_script_without_spaces_takes_a_model_of_characters(tmp_path):
    vocabulary = Vocabulary.of("你好号", word_spaces=False)
    write_ngram_model(["你好"] * 3, 3, tmp_path / "m.arpa")
    logits = doubting("你_号号", slice(2, 4), "好", 0.3, vocabulary)
    assert make_decoder(vocabulary, Search(lm=str(tmp_path / "m.arpa")))(logits) == [("你", 0, 1), ("好", 2, 4)]
    assert text(logits, vocabulary, hot_words=("好",)) == "你好"
    with pytest.raises(InputError, match="a model of characters"):
        text(logits, vocabulary, lm=arpa(tmp_path / "m.arpa", 你好=-1))


def test_tuning_moves_the_weights_that_are_not_given(lm):
    clips = [torch.tensor(doubting("the|cot", 5, "a", gap)).log_softmax(-1).numpy() for gap in np.arange(0.2, 9, 0.2)]
    tuning, model = Tuning(LETTERS, clips, ["the cat"] * len(clips)), LanguageModel(lm, LETTERS)
    fixed, free = (
        tuning.tune(model, Search(lm_weight=0.1, word_bonus=0, unknown_score=-5)),
        tuning.tune(model, Search()),
    )
    assert fixed.search.lm_weight == 0.1 and free.wer == 0 < fixed.wer < tuning.greedy().wer == 0.5


def test_hot_words_win_close_calls_only_and_never_inside_a_word(lm):
    hot = {"hot_words": ("Cole", "a bat")}
    assert text(doubting("cale|cole|the", 1, "o", 3.9), **hot) == "cole cole the"
    assert text(doubting("cale|cole|the", 1, "o", 4.1), **hot) == "cale cole the"
    assert text(doubting("scale", 2, "o", 1), **hot) == "scale"
    assert text(doubting("a|cat", 2, "b", 4), lm=lm, **hot) == "a bat"
    decode = make_decoder(LETTERS, Search(**hot))
    ((word, confidence),) = decode_stream([doubting("_cale", 2, "o", 2)], decode, LETTERS)
    assert word == ("cole", 1, 5) and confidence == pytest.approx(1 / (1 + math.exp(2)), abs=1e-4)
    with pytest.raises(InputError, match="hot word 'Zürich'"):
        text(scores("cat"), hot_words=("Zürich",))


def test_a_pause_ends_a_word_where_the_model_wrote_no_space():
    first, second = scores("cat"), scores("hat")
    silence = np.full((20, len(LETTERS)), -20, np.float32)
    silence[:, LETTERS.blank] = 0
    logits, decode = np.concatenate([first, silence, second]), make_decoder(LETTERS, Search())
    assert [word.text for word in cutting_at_pauses(decode, LETTERS, 30)(logits)] == ["cathat"]
    cat, hat = cutting_at_pauses(decode, LETTERS, 15)(logits)
    (alone,), later = decode(second), len(first) + len(silence)
    assert [cat] == decode(first) and hat == ("hat", later + alone.start, later + alone.stop)


@pytest.mark.parametrize(("weight", "expected"), [(0.5, "cale"), (1.5, "cole")])
def test_a_judge_decides_once_its_weighted_score_outweighs_the_recognisers(weight, expected):
    logits = doubting("_cale", 2, "o", 2)
    frames = np.full((len(logits), 3), 99, np.float32)  # which would win any argmax that took them for logits

    def judged(heard, texts):
        assert np.array_equal(heard, frames)
        return [0.0 if text == "cole" else -2.0 for text in texts]

    decode = make_decoder(LETTERS, Search(), Rescoring(SimpleNamespace(scores=judged), weight))
    ((word, confidence),) = decode_stream(
        [np.hstack([logits, frames])], cutting_at_pauses(decode, LETTERS, 30), LETTERS
    )
    assert word.text == expected and confidence > 0.1
