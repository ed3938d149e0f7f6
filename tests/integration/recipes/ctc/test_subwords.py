"""`tokens=bpe`: the units, and all that reads them."""

import copy
import json
import pickle

import numpy as np
import pytest
from transformers import AutoTokenizer

import auricle
from auricle.inference import Search, make_decoder
from auricle.inference.alignment import align_words
from auricle.inference.decoding import decode_stream
from auricle.inference.word_times import KnownText
from auricle.text import Vocabulary, read_vocabulary, save_tokenizer
from support import CTC, IN_PROCESS, SAMPLES

TEXTS = ["aab aab aab b|a", "cab cab b|a b|a"]


@pytest.fixture(scope="module")
def vocabulary():
    return Vocabulary.of("".join(TEXTS)).with_subwords(TEXTS, 20)


def spoken(vocabulary, tokens):
    """Logits with a frame for each token, and a blank one after it."""
    path = [each for token in tokens for each in (vocabulary.ids[token], vocabulary.blank)]
    return 12 * np.eye(len(vocabulary), dtype=np.float32)[path]


def test_the_commonest_pairs_are_merged_first_and_never_across_words(vocabulary):
    assert Vocabulary.of("".join(TEXTS)).with_subwords(TEXTS, 1).merges == [("a", "b")]
    for same in (vocabulary, pickle.loads(pickle.dumps(vocabulary)), copy.deepcopy(vocabulary)):
        tokens = [same.tokens[each] for each in same.encode("cab abzaab")]
        assert tokens == ["cab", "|", "ab", "<unk>", "aab"]
    assert vocabulary.nearest_spelling("Cabzab!") == [vocabulary.ids["cab"], "z", vocabulary.ids["ab"]]


@pytest.mark.parametrize("letter", ["d", "|"])
def test_an_export_reads_back_and_transformers_decodes_it(letter, tmp_path):
    texts = [text.replace("|", letter) for text in TEXTS]
    vocabulary = Vocabulary.of("".join(texts)).with_subwords(texts, 20)
    save_tokenizer(vocabulary, tmp_path)
    config = {"model_type": "wav2vec2", "architectures": ["Wav2Vec2ForCTC"], "vocab_size": len(vocabulary)}
    (tmp_path / "config.json").write_text(json.dumps(config))
    tokens = vocabulary.encode(text := f"b{letter}a cab aabb")
    assert len(tokens) == 6 and read_vocabulary(str(tmp_path)).encode(text) == tokens
    assert vocabulary.decode(tokens) == text
    if letter != "|":  # transformers takes that for the space, whatever it is told
        assert AutoTokenizer.from_pretrained(tmp_path).decode(tokens) == text


def test_words_get_the_frames_of_their_subwords(vocabulary):
    logits = spoken(vocabulary, ["cab", "ab", "|", "aab"])
    decode = make_decoder(vocabulary, Search())
    assert decode(logits) == [("cabab", 0, 3), ("aab", 6, 7)]
    assert min(confidence for _, confidence in decode_stream([logits], decode, vocabulary)) > 0.99
    aligned = align_words([logits], KnownText("Cabab, aab.", vocabulary).spellings, vocabulary)
    assert [(word.start, word.stop) for word in aligned] == [(0, 3), (6, 7)]
    assert min(word.log_probability for word in aligned) > -0.01


@pytest.mark.slow
def test_a_run_writes_subwords_with_a_language_model_and_its_head_can_be_kept(tmp_path):
    options = IN_PROCESS | {"data_folder": SAMPLES / "valid", "max_steps": 1, "whole_minutes": 0, "check_minutes": 0}
    options |= {"match_held_out": "path"}

    def train(name, **more):
        return auricle.train(CTC, "hparams/tiny.yaml", output_folder=tmp_path / name, **options, **more).folder

    run = train("run", tokens="bpe", subwords=10, lm="auto", lm_weight=0.5, word_bonus=0, beam_size=2)
    exported = read_vocabulary(str(run))
    assert len(exported.merges) == 10 and exported.tokens == json.loads((run / "vocabulary.json").read_text())["tokens"]
    assert read_vocabulary(str(train("kept", init_from=run))).merges == exported.merges
    with pytest.raises(auricle.InputError, match="use characters"):
        train("refused", tokens="bpe", word_spaces=False)
