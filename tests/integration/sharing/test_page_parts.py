"""The page's scripts against the Python that they follow, in a real browser."""

import base64
import io

import numpy as np
import pytest
import soundfile

from auricle.commands.share.bundle import decoder_data, source_text
from auricle.inference import ClipLengths, Search, make_decoder, pauses
from auricle.inference.decoding import cutting_at_pauses, decode_stream
from auricle.text import Vocabulary, write_ngram_model

pytestmark = pytest.mark.slow
BYTES = "const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;"


def run(browser, names, script, *arguments):
    browser.get("about:blank")
    return browser.execute_script(f"{source_text(*names.split())}\n{BYTES}\n{script}", *arguments)


def packed(content):
    return base64.b64encode(content).decode()


@pytest.mark.parametrize("units", [None, "words", "characters", "no spaces"])
def test_the_decoder_finds_the_same_words_at_the_same_frames(browser, tmp_path, units):
    sentences = ["the cat sat", "a cat has a hat", "𐐨 constructor eats"]
    letters = Vocabulary.of("".join(sentences), word_spaces=units != "no spaces")
    vocabulary = Vocabulary([*letters.tokens, "th", "at"])
    split = {"words": str.split, "characters": lambda text: text.replace(" ", "|")}.get(
        units, lambda text: text.replace(" ", "")
    )
    write_ngram_model(map(split, sentences), 4, tmp_path / "m.arpa")
    search = Search(12, str(tmp_path / "m.arpa"), 0.8, 1.0, -3.0, 0.5) if units else Search()

    rng = np.random.default_rng(0)
    said = [vocabulary.encode(rng.choice([*sentences, "unheard of hats"])) for _ in range(40)]
    path = [each for tokens in said for each in (*np.repeat(tokens, 2), *[0] * rng.integers(1, 60))]
    logits = 5 * np.eye(len(vocabulary), dtype=np.float32)[path] + rng.normal(
        0, 1.3, (len(path), len(vocabulary))
    ).astype("f")
    logits[np.array(path) == 0, 0] += 9
    blocks = np.array_split(logits, 5)
    decode = cutting_at_pauses(make_decoder(vocabulary, search), vocabulary, 35)
    expected = [list(word) for word, _ in decode_stream(blocks, decode, vocabulary)]

    settings, tables = decoder_data(vocabulary, search)
    script = """const [settings, tables, blocks] = arguments;
        for (const name in tables) tables[name] = bytes(tables[name]);
        const words = await Array.fromAsync(new Decoder(settings, tables).stream(blocks, 0));
        return words.map(({text, start, stop}) => [text, start, stop]);"""
    arguments = settings | {"pauseFrames": 35}, {name: packed(each) for name, each in tables.items()}
    found = run(browser, "language_model.js decoder.js", script, *arguments, [block.tolist() for block in blocks])
    assert len(path) > 2000 and len(expected) > 80 and found == expected


@pytest.mark.parametrize("usual_seconds", [2.5, 15.0])
def test_pauses_cut_the_same_pieces(browser, monkeypatch, usual_seconds):
    rng = np.random.default_rng(1)
    levels = rng.choice([0.05, 0.4, 0.95], 400, p=[0.55, 0.3, 0.15])
    speech = np.repeat(levels, rng.choice([1, 3, 8, 30], 400)).astype(np.float32)
    is_muted = (speech < 0.1) & (np.repeat(rng.random(len(speech)), 9)[: len(speech)] < 0.3)
    monkeypatch.setattr(pauses, "_listen", lambda _: pauses._Heard(speech, is_muted))
    source = type("Source", (), {"measure": lambda _: (16000, 512 * len(speech))})()
    expected = ClipLengths(usual_seconds, is_speech=True).pieces(source)
    script = """const [speech, isMuted, usual_seconds] = arguments;
        listen = () => ({speech: Float32Array.from(speech), isMuted});
        return findPieces({length: HOP * speech.length}, {usual_seconds, is_speech: true});"""
    found = run(browser, "pauses.js", script, speech.tolist(), is_muted.tolist(), usual_seconds)
    assert len(expected) > 10
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("rate", "kind", "subtype"),
    [(22050, "WAV", "PCM_16"), (48000, "WAVEX", "PCM_24"), (8000, "WAV", "ULAW"), (44100, "FLAC", None)],
)
def test_a_recording_is_read_without_seams_as_the_mean_of_its_channels(browser, rate, kind, subtype):
    def tone(rate):
        return 0.4 * np.sin(2 * np.pi * 313.3 * np.arange(int(2.5 * rate)) / rate)

    file = io.BytesIO()
    soundfile.write(file, np.outer(tone(rate), [2, 0]), rate, subtype, format=kind)
    browser.get("about:blank")
    script = source_text("audio.js").replace("BLOCK_SECONDS = 60", "BLOCK_SECONDS = 1") + BYTES
    script += """let blocks = 0;
        const samples = await readRecording(new File([bytes(arguments[0])], 'x'), () => blocks++);
        return [[...samples], blocks];"""
    samples, blocks = browser.execute_script(script, packed(file.getvalue()))
    assert blocks == (0 if kind == "FLAC" else 3)
    np.testing.assert_allclose(samples[100:39900], tone(16000)[100:39900], atol=0.02)
