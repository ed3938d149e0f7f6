"""Translating from transcripts, with a decoder of random weights."""

import numpy as np
import pytest
import torch
from pympi import Eaf, TextGrid
from rapidfuzz.distance import Levenshtein

from audio_llm.network.build import build_decoder
from audio_llm.network.encoders import MelConvolutions
from audio_llm.network.model import AudioLLM
from audio_llm.network.tokens import Tokens
from audio_llm.translation import Memory, Translator, as_read, misheard
from auricle import Loss, scan
from auricle.inference import TimedWord, Transcript
from ctc.formats import format_transcript
from support import CTC, settings, write_audio

PAIRS = [("wa ayei opee", "Il est revenu."), ("ako asaa kaa", "Les bananes"), ("mwana adi", "L'enfant est là")]
WORDS = [TimedWord("ka", 1, 1.5, 0.5), TimedWord("mo", 3, 3.5, 0.5)]


@pytest.fixture(scope="module")
def tokens():
    return Tokens.of_characters([text for pair in PAIRS for text in pair] * 2, 20, spelt=["ωβ́"])


@pytest.fixture(scope="module")
def model(tokens):
    torch.manual_seed(0)
    return AudioLLM(MelConvolutions(400, 16, 8, 1), build_decoder(tokens, None, 16, 1, 2, 200), 2, None).eval()


def test_subwords_shorten_a_text_but_a_transcript_stays_spelt(tokens):
    text = "Il est  revenu. ω"
    assert len(tokens.encode(text)) < len(tokens.encode_transcript(text)) == len(text) + 2
    assert tokens.decode(tokens.encode(text)) == tokens.decode(tokens.encode_transcript(text)) == text
    assert tokens.encode_transcript("ж")[1] == tokens.unknown


def test_with_no_subwords_the_tokens_are_the_sorted_characters():
    tokens = Tokens.of_characters(["ba ba", "c"])
    assert tokens.pieces(range(len(tokens))) == ["[UNK]", "[CLS]", "[SEP]", " ", "a", "b", "c"]


def test_mishearing_spoils_about_its_share():
    text = "abcdefghij" * 300
    assert misheard(text, 0, np.random.default_rng(0)) == text
    assert Levenshtein.distance(text, misheard(text, 0.1, np.random.default_rng(0))) == pytest.approx(290, abs=45)


def test_a_question_with_no_audio_is_scored_as_transformers_scores_it(model, tokens):
    question, answers = tokens.encode("wa"), [tokens.encode("Il est"), tokens.encode("Les bananes sont")]
    with torch.no_grad():
        for answer, ours in zip(
            answers, model.log_probabilities(model.no_frames(1)[0], question, answers), strict=True
        ):
            labels = torch.tensor([[-100] * (len(question) + 1) + answer[1:]])
            assert -ours.mean() == pytest.approx(model.decoder(torch.tensor([question + answer]), labels=labels).loss)


def test_a_known_sentence_gets_its_translation_and_a_strange_one_the_decoders_own(model, tokens):
    translate = Translator(model, tokens, Memory("a", "e", PAIRS), 8)
    assert as_read("Wá áyei, opée!") == "wa ayei opee"
    assert translate("Wá áyei, opé!").text == translate("wa yei").nearest == "Il est revenu."
    strange = translate("sss lll")
    assert strange.text == strange.written != strange.nearest
    assert translate(" ").text == translate.for_draft("sss lll") == translate.for_draft("wa mo ka") == ""
    assert translate.for_draft("wa ayei ope") == "Il est revenu."


def test_the_parts_of_a_loss_keep_their_own_counts():
    total = Loss(torch.tensor(2.0), 4, {"a": 1, "b": 2}, [1]) + Loss(torch.tensor(3.0), 6, {"a": (5, 7)}, [2])
    assert (total.total, total.count, total.stats, total.records) == (5, 10, {"a": (6, 11), "b": (2, 4)}, [1, 2])


@pytest.mark.parametrize(("kind", "suffix"), [("eaf", "eaf"), ("textgrid", "TextGrid")])
def test_a_drafts_translations_have_a_tier_that_is_never_trained_on(tmp_path, kind, suffix):
    transcript = Transcript(str(write_audio(tmp_path / "a.wav", 4)), WORDS, " ", 4)
    path = tmp_path / f"a.{suffix}"
    path.write_text(format_transcript(kind, transcript, tmp_path, translate=lambda text: f'<"{text.upper()}">'))
    document = Eaf(path) if kind == "eaf" else TextGrid(path).to_eaf()
    spoken, translated = (document.get_annotation_data_for_tier(name) for name in ("draft", "draft-translation"))
    assert [(*each[:2], each[2].replace('""', '"')) for each in translated] == [
        (start, end, f'<"{text.upper()}">') for start, end, text in spoken
    ]
    for tiers in ([], ["--tier=dr*"], ["--tier=draft-translation"]):
        clips = scan(settings(f"--data_folder={tmp_path}", *tiers, recipe=CTC).values(), need_text=True)
        assert [clip.reason for clip in clips] == ["unchecked draft"] * 2
    assert "translation" not in format_transcript(kind, transcript, tmp_path).replace(tmp_path.name, "")
