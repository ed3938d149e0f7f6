"""Timed files as people bring them, and those that we write, on their way back in."""

import struct

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from pympi import Eaf

from auricle import InputError, scan
from auricle.data.annotations import Recordings, Tier, Utterance, elan_text, praat_text, read_document
from auricle.inference import Alignment, TimedWord, Transcript
from auricle.inference.transcript import Fit
from ctc.formats import format_transcript, output_name
from ctc.texts import Reading, find_readings, read_known_text
from support import CTC, noise, settings, write_audio

HEAD = 'File type = "ooTextFile"\nObject class = "TextGrid"\n'
SPANS = [(1, 2, "one two"), (3, 4.5, "three")]
TIMED = {
    "a.srt": "1\n00:00:01,000 --> 00:00:02,000 X1:5\n<i>one</i>\ntwo\n2\n0:00:03.0 --> 00:00:04,500\n{\\an8}three\n",
    "a.en.vtt": "WEBVTT - x\n\nNOTE hello\n\n00:01.000 --> 00:02.000 line:0\n<c.red>one</c> <00:01.500>two\n\n"
    "NOTE\nmore\n\nlast\n00:03.000 --> 00:04.500\nthr&#101;e\n",
    "a.txt": "1,0\t2,0\tone two\n\\\t100.0\t200.0\n3.000000\t4.500000\tthree\n",
    "a.lab": "10000000 20000000 one two\n30000000 45000000 three\n",
    "a.Table.1.selections.txt": "Begin Time (s)\tEnd Time (s)\tAnnotation\n1\t2\tone two\n3\t4.5\tthree\n",
    "a.TextGrid": '"Praat chronological TextGrid text file"\n0 4.5 ! 7 "x"\n1\n"IntervalTier" "tx" 0 4.5\n'
    '1 1 2 "one two"\n1 3 4.5 "three"\n',
}


def clips(folder, *options):
    return list(scan(settings(f"--data_folder={folder}", *options, recipe=CTC).values(), need_text=True))


def said(folder, *options):
    return [
        clip.reason or (clip.start / 16000, clip.stop / 16000, clip.labels["wrd"]) for clip in clips(folder, *options)
    ]


def short_grid(tiers):
    rows = [
        f'"IntervalTier" "{name}" 0 9 {len(own)} ' + " ".join(f'{start} {end} "{text}"' for start, end, text in own)
        for name, own in tiers.items()
    ]
    return f"{HEAD}0 9 <exists> {len(tiers)}\n" + "\n".join(rows)


@pytest.mark.parametrize("name", TIMED)
def test_each_timed_format_gives_clips(tmp_path, name):
    write_audio(tmp_path / "a.wav", 5)
    (tmp_path / name).write_text(TIMED[name], "utf-8-sig", newline="\r\n")
    assert said(tmp_path) == SPANS


def test_subtitles_in_two_languages_are_not_guessed_between(tmp_path):
    write_audio(tmp_path / "a.wav", 5)
    (tmp_path / "a.en.srt").write_text(TIMED["a.srt"])
    (tmp_path / "a.de.srt").write_text(TIMED["a.srt"].replace("three", "drei"))
    with pytest.raises(InputError, match=r"de, en.*--tier"):
        clips(tmp_path)
    assert said(tmp_path, "--tier=en") == SPANS


def test_a_textgrid_is_read_by_praats_rule(tmp_path):
    points = (
        'item [2]: class = "TextTier" name = "p" xmin = 0 xmax = 1 points: size = 1 points [1]: time = 0.5 mark = "x"'
    )
    intervals = (
        'intervals [1]: xmin = -0.5 xmax = 6.25e-05 text = "item [2]: ""a""! b"\n6.25e-05 1 "mb\\ct\\ng\\gs\\ct\\\'^"'
    )
    text = f'{HEAD}xmin=-0.5 xmax=1 ! 3 "no"\ntiers? <exists> size = 2\n'
    text += f'"IntervalTier" "tx" -0.5 1 2\n{intervals}\n{points}'
    (path := tmp_path / "a.TextGrid").write_text(text, "utf-8")
    (tier,) = read_document(path).tiers
    assert tier.annotations == [(-0.5, 6.25e-05, 'item [2]: "a"! b'), (6.25e-05, 1, "mb\u0254\u014b\u0261\u0254\u0301")]
    for length in range(len(HEAD), len(text), 7):
        path.write_text(text[:length], "utf-8")
        with pytest.raises(InputError, match="cannot be read as a TextGrid"):
            read_document(path)


def test_a_copy_keeps_the_originals_points_and_a_backslash_stays_one(tmp_path):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.PointTier("tones", [(0.7, "H")], 0, 3))
    grid.save(str(path := tmp_path / "a.TextGrid"), "short_textgrid", True)
    path.write_text(praat_text([(Tier("draft", []), [Utterance(1, 2, "a\\ct", [])])], 3, path))
    assert tuple(textgrid.openTextgrid(path, False).getTier("tones").entries[0]) == (0.7, "H")
    assert read_document(path).tiers[0].annotations == [(0, 1, ""), (1, 2, "a\\ct"), (2, 3, "")]


def test_a_binary_textgrid(tmp_path):
    head = b"ooBinaryFile\x08TextGrid" + struct.pack(">dd?i", 0, 5, True, 1) + b"\x0cIntervalTier\0\x02tx"
    entry = struct.pack(">ddiddHH", 0, 5, 1, 1, 2, 0xFFFF, 2) + "\u014b\U0001d11e".encode("utf-16-be")
    (tmp_path / "a.TextGrid").write_bytes(head + entry)
    assert read_document(tmp_path / "a.TextGrid").tiers[0].annotations == [(1, 2, "\u014b\U0001d11e")]


@pytest.mark.parametrize("options", [(), ("--tier=[Ann,Bo]",)])
def test_tiers_with_a_microphone_each_are_speakers_on_their_own_channels(tmp_path, options):
    voices = np.column_stack([noise(9, seed=1), noise(9, seed=2)])
    voices[5 * 16000 :, 0] = voices[: 3 * 16000, 1] = 0
    soundfile.write(tmp_path / "a.wav", voices @ [[0.1, 0.1], [1, 0.01]], 16000)  # Ann's gain is low
    tiers = {"Ann": [(0, 2, "a"), (3, 5, "b")], "Bo": [(3, 5, "c"), (6, 8, "d")]}
    (tmp_path / "a.TextGrid").write_text(short_grid(tiers))
    assert [clip.reason or (clip.speaker, clip.channel) for clip in clips(tmp_path, *options)] == [
        *[("Ann", 1)] * 2,
        *[("Bo", 0)] * 2,
    ]
    soundfile.write(tmp_path / "a.wav", voices @ np.full((2, 2), 0.5), 16000)
    assert [clip.reason for clip in clips(tmp_path, "--tier=[Ann,Bo]")] == ["", *["overlapping speech"] * 2, ""]


def test_placeholders_are_left_out_and_events_dropped(tmp_path):
    write_audio(tmp_path / "a.wav", 9)
    texts = ["0.", "0", "xxx.", "a yyy b", "???", "&-um so &=laughs.", "Chapter XXX"]
    (tmp_path / "a.TextGrid").write_text(short_grid({"tx": [(at, at + 1, text) for at, text in enumerate(texts)]}))
    assert said(tmp_path) == [*["not transcribed"] * 5, (5, 6, "um so ."), (6, 7, "Chapter XXX")]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("Temps de départ - ss.msec\ttemps de fin - ss.msec", ["1\t2", "3\t4.5"]),
        ("Anfangszeit - msec\tDauer - msec", ["1000\t1000", "3000\t1500"]),
        ("von\tbis", None),
    ],
)
def test_elans_export_in_any_language_or_an_error(tmp_path, columns, cells):
    write_audio(tmp_path / "a.wav", 5)
    rows = (f"{times}\t{text}\ta.wav" for times, (*_, text) in zip(cells or ["1\t2", "3\t4"], SPANS, strict=True))
    (tmp_path / "metadata.tsv").write_text("\n".join([f"{columns}\ttext\tfile", *rows]), "utf-8")
    if cells:
        assert said(tmp_path) == SPANS
    else:
        with pytest.raises(InputError, match=r"line 3: a.wav has several texts and no times"):
            clips(tmp_path)


def test_a_lab_file_is_a_transcript_and_its_folder_the_speaker(tmp_path):
    for speaker in ("ann", "bo"):
        write_audio(tmp_path / speaker / "a.wav").with_suffix(".lab").write_text("20 30 years ago\n")
    assert [(clip.speaker, clip.labels["wrd"]) for clip in clips(tmp_path)] == [
        (speaker, "20 30 years ago") for speaker in ("ann", "bo")
    ]


@pytest.mark.parametrize(("found", "origin"), [("media/talk.mp4", 2), ("media/talk.flac", 1), ("two.flac", 3)])
def test_the_offset_is_that_of_the_recording_that_is_found_and_stays_with_it(tmp_path, found, origin):
    eaf = Eaf()
    for name, kind, offset in (("talk.wav", "audio/x-wav", 1), ("talk.mp4", "video/mp4", 2), ("two.wav", "audio/*", 3)):
        eaf.add_linked_file(f"file:///gone/{name}", mimetype=kind, time_origin=1000 * offset)
    eaf.to_file(path := tmp_path / "a.eaf")
    (tmp_path / found).parent.mkdir(exist_ok=True)
    (tmp_path / found).touch()
    assert Recordings(str(tmp_path)).of(read_document(path)) == (str(tmp_path / found), origin)
    path.write_text(elan_text([], str(tmp_path / found), tmp_path, path))
    linked = {each.get("RELATIVE_MEDIA_URL"): each["TIME_ORIGIN"] for each in Eaf(path).media_descriptors}
    assert linked[f"./{found}"] == f"{origin}000"


def test_two_offsets_that_fit_alike_are_not_guessed_between(tmp_path):
    eaf = Eaf()
    for offset, name in enumerate(("left", "right")):
        eaf.add_linked_file(f"file:///gone/{name}.wav", time_origin=offset)
    eaf.add_annotation("default", 0, 500, "a")
    eaf.to_file(tmp_path / "a.eaf")
    write_audio(tmp_path / "a.wav")
    assert "offsets differ" in clips(tmp_path)[0].detail


def drafted(tmp_path, kind=Transcript):
    words = [TimedWord("kaka", 1, 2, 0.5), TimedWord("tata", 3, 4, 0.5)]
    more = {"fits": [Fit(True, 4, 0.0, False, False)] * 2} if kind is Alignment else {"speakers": ["Ann", "Bo"]}
    return kind(str(write_audio(tmp_path / "a.wav", 5)), words, " ", 5, **more)


@pytest.mark.parametrize("kind", ["srt", "vtt", "jsonl", "eaf", "textgrid"])
def test_a_draft_of_any_format_is_a_label_only_where_it_was_changed(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    text = format_transcript(kind, drafted(tmp_path), tmp_path)
    (path := tmp_path / output_name("a.wav", kind)).write_text(text)
    assert said(tmp_path) == ["unchecked draft"] * 2
    path.write_text(text.replace("kaka", "mended", 2 if kind == "jsonl" else 1))
    assert [clip.reason or (clip.labels["wrd"], clip.speaker) for clip in clips(tmp_path)] == [
        ("mended", "Ann"),
        "unchecked draft",
    ]
    assert read_known_text(Reading("", "", path), []) == "mended"


def test_subtitles_are_known_as_drafts_when_renamed_or_on_another_computer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    (path := tmp_path / "a.srt").write_text(format_transcript("srt", drafted(tmp_path)))
    assert said(tmp_path) == ["unchecked draft"] * 2
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".other"))
    path.rename(tmp_path / "a.wav.srt")
    assert all("call it a.srt" in clip.detail for clip in clips(tmp_path))
    (tmp_path / "a.wav.srt").write_text(format_transcript("srt", drafted(tmp_path, Alignment)))
    assert said(tmp_path) == [(1, 2, "kaka"), (3, 4, "tata")]


def test_align_pairs_recordings_with_texts_and_takes_only_the_words_of_subtitles(tmp_path):
    for name in ("x/a.wav", "x/b.wav"):
        write_audio(tmp_path / "audio" / name)
    (tmp_path / "texts/x").mkdir(parents=True)
    (tmp_path / "texts/x/a.srt").write_text(TIMED["a.srt"])
    first, second = find_readings(str(tmp_path / "audio"), tmp_path / "texts")
    assert read_known_text(first, []).split() == ["one", "two", "three"]
    with pytest.raises(InputError, match=r"b.wav has no text"):
        read_known_text(second, [])
