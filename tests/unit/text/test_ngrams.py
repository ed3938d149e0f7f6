import itertools
import math
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest

from auricle.text import HeldOutText, ngrams, write_ngram_model
from auricle.text.ngram_tables import END, UNKNOWN, read_ngrams


def corpus(sentences, words, seed=0):
    rng = np.random.default_rng(seed)
    return [[f"w{number % words}" for number in rng.zipf(1.4, rng.integers(1, 9))] for _ in range(sentences)]


def read_arpa(path):
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    return {tuple(row[1].split()): (float(row[0]), float(row[2]) if row[2:] else 0.0) for row in rows}


def backed_off(model, gram):
    if gram in model:
        return model[gram][0]
    return model.get(gram[:-1], (0, 0))[1] + backed_off(model, gram[1:])


def by_the_book(sentences, order):
    """Interpolated modified Kneser-Ney, straight from its definition."""
    wrapped = [("<s>", *sentence, "</s>") for sentence in sentences]
    raw = Counter(text[at : at + n] for text in wrapped for n in range(1, order + 1) for at in range(len(text) - n + 1))
    del raw["<s>",]
    preceded = Counter(gram[1:] for gram in raw)
    counts = {gram: raw[gram] if len(gram) == order or gram[0] == "<s>" else preceded[gram] for gram in raw}
    followers = defaultdict(dict)
    for gram, count in counts.items():
        followers[gram[:-1]][gram[-1]] = count

    @cache
    def discount(length, count):
        t = Counter(each for gram, each in counts.items() if len(gram) == length)
        found = [k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] if t[k] and t[1] else -1 for k in (1, 2, 3)]
        return [0, *(found if min(found) > 0 else (0.5, 1, 1.5))][min(count, 3)]

    def probability(gram):
        if not gram:
            return 1 / (len(followers[()]) + 1)
        after, lower = followers.get(gram[:-1]), probability(gram[1:])
        if not after:
            return lower
        own, spare = after.get(gram[-1], 0), sum(discount(len(gram), count) for count in after.values())
        return (own - discount(len(gram), own) + spare * lower) / sum(after.values())

    return probability


@pytest.mark.parametrize(("sentences", "order"), [(3, 3), (400, 2), (400, 4), (150, 6)])
def test_the_probabilities_are_those_of_the_definition(tmp_path, monkeypatch, sentences, order):
    monkeypatch.setattr(ngrams._pieces, "__defaults__", (97,))  # so that sentences straddle the pieces
    text = corpus(sentences, 150)
    write_ngram_model(text, order, tmp_path / "m.arpa")
    model, expected = read_arpa(tmp_path / "m.arpa"), by_the_book(text, order)
    assert max(map(len, model)) == order
    for gram in model.keys() - {("<s>",)}:
        assert model[gram][0] == pytest.approx(math.log10(expected(gram)), abs=1e-5), gram


@pytest.mark.parametrize("prune", [False, True])
@pytest.mark.parametrize("text", [corpus(200, 25), [["a"]], [["a", "<s>", "b", "<unk>"], [], ["a", "b"]]])
def test_probabilities_sum_to_one_in_every_context(tmp_path, text, prune):
    write_ngram_model(text, 4, tmp_path / "m.arpa", prune)
    model = read_arpa(tmp_path / "m.arpa")
    words = [gram[0] for gram in model if len(gram) == 1 and gram != ("<s>",)]
    for context in [(), ("never", "seen"), *(gram for gram in model if len(gram) < 4)]:
        assert sum(10 ** backed_off(model, (*context, word)) for word in words) == pytest.approx(1, abs=1e-4), context


@pytest.mark.parametrize("prune", [False, True])
def test_kenlms_reader_gives_our_scores(tmp_path, prune):
    kenlm = pytest.importorskip("flashlight.lib.text.decoder.kenlm")
    dictionary = pytest.importorskip("flashlight.lib.text.dictionary")
    write_ngram_model(corpus(400, 40), 4, tmp_path / "m.arpa", prune)
    model, names = read_arpa(tmp_path / "m.arpa"), [f"w{number}" for number in range(50)]
    assert (sum(len(gram) == 4 for gram in model) < 400) == prune
    theirs = kenlm.KenLM(str(tmp_path / "m.arpa"), dictionary.Dictionary(names))
    for sentence in corpus(50, 50, seed=1):
        state, history = theirs.start(False), ("<s>",)
        for word in sentence:
            state, score = theirs.score(state, names.index(word))
            history = (*history, word if (word,) in model else "<unk>")[-4:]
            assert score == pytest.approx(backed_off(model, history), abs=1e-4)
        assert theirs.finish(state)[1] == pytest.approx(backed_off(model, (*history, "</s>")[-4:]), abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 5, 8])
@pytest.mark.parametrize("lacks_endings", [False, True])
def test_the_tables_back_off_as_the_format_defines(tmp_path, order, lacks_endings):
    path = tmp_path / "m.arpa"
    write_ngram_model(corpus(400, 12), order, path)
    model = read_arpa(path)
    if lacks_endings:  # as SRILM prunes: an n-gram keeps its beginning, but may lose its ending
        model = {gram: scores for gram, scores in model.items() if gram[:2] not in (("w1", "w2"), ("w2", "w1"))}
        by_order = [[gram for gram in model if len(gram) == length] for length in range(1, order + 1)]
        lines = ["\\data\\", *(f"ngram {length}={len(grams)}" for length, grams in enumerate(by_order, 1))]
        for length, grams in enumerate(by_order, 1):
            lines += [f"\\{length}-grams:", *(f"{model[g][0]} {' '.join(g)} {model[g][1]}" for g in reversed(grams))]
        path.write_text("\n".join([*lines, "\\end\\"]))
    tables = read_ngrams(path)
    numbers = {entry: number for number, entry in enumerate(tables.entries)}
    for sentence in corpus(100, 14, seed=1):
        state, history = tables.start(), ("<s>",)
        for word in sentence:
            score, state = tables.score(state, numbers.get(word, UNKNOWN))
            history = (*history, word if word in numbers else "<unk>")[-order:]
            assert score == pytest.approx(backed_off(model, history), abs=1e-4)
        assert tables.score(state, END)[0] == pytest.approx(backed_off(model, (*history, "</s>")[-order:]), abs=1e-4)


def test_held_out_sentences_are_found_alone_in_paragraphs_and_across_lines():
    held_out = HeldOutText(["yes", "a b c d e", " ".join("klmnopqrstuv")], word_spaces=True)
    found = ["yes", "x a b c d e y", "x " + " ".join("klmnopqr"), " ".join("opqrstuv") + " x"]
    others = ["yes indeed", "a b c d", "a b c d x e", " ".join("klmnopq") + " x", ""]
    assert [line for line in itertools.chain(found, others) if line in held_out] == found
    unspaced = HeldOutText(["一二三四五六七八九十"], word_spaces=False)
    assert "他说一二三四五六七八九十了" in unspaced and "一二三四五" not in unspaced
