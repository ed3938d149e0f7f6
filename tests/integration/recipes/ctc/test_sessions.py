"""A linguist's commands on a conversation, as real processes, with a published English recogniser."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from pympi import Eaf

import auricle
from support import CTC, rows, settings
from support.processes import Started

pytestmark = pytest.mark.slow
MODEL = "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def talk(real_data, tmp_path_factory):
    """Two speakers take turns, with two short sentences each."""
    clips = auricle.scan(settings(f"--data_folder={real_data}/librispeech/dev-speakers").values(), need_text=True)
    clips = sorted((clip for clip in clips if clip.duration > 3), key=lambda clip: clip.duration)
    speakers = list(dict.fromkeys(clip.speaker for clip in clips))[:2]
    turns = [[clip for clip in clips if clip.speaker == name][at] for at in (0, 1) for name in speakers]
    waves = [np.pad(clip.read(16000), (0, 3200)) for clip in turns]
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    soundfile.write(path, np.concatenate(waves), 16000)
    starts = np.cumsum([0, *map(len, waves)]) / 16000
    return SimpleNamespace(path=path, waves=waves, starts=starts, texts=[clip.labels["wrd"] for clip in turns])


def test_words_get_their_speakers_by_voice_and_by_microphone(talk, tmp_path):
    mixing = [[1, 0.05], [0.05, 1]]
    stereo = np.concatenate([np.outer(wave, mixing[at]) for at, wave in enumerate(talk.waves[:2])])
    soundfile.write(tmp_path / "stereo.wav", stereo, 16000)
    inputs = [MODEL, talk.path, tmp_path / "stereo.wav", "--speakers=auto", "--format=jsonl"]
    output = Started([CTC / "transcribe.py", *inputs]).finish(says="a speaker on each of the channels").output
    mono, stereo = (json.loads(line)["words"] for line in output.splitlines() if line.startswith("{"))
    for words, texts in ((mono, talk.texts), (stereo, talk.texts[:2])):
        assert len(words) == pytest.approx(len(" ".join(texts).split()), abs=1)  # none is heard twice
        turns = talk.starts.searchsorted([word["start"] for word in words]) - 1
        assert [word["speaker"] for word in words] == [f"unknown-{1 + turn % 2}" for turn in turns]


def test_next_drafts_each_speaker_in_the_template_and_passes_over_what_is_done(talk, tmp_path):
    shutil.copy(talk.path, tmp_path)
    spans = zip(talk.starts, np.diff(talk.starts), ["Ann", "Bo"] * 2, strict=False)
    lines = (f"SPEAKER talk 1 {start} {length} <NA> <NA> {name} <NA> <NA>\n" for start, length, name in spans)
    (tmp_path / "turns.rttm").write_text("".join(lines))
    done = Eaf()
    done.add_annotation("default", 0, round(1000 * talk.starts[2]), "the first two turns")
    done.to_file(tmp_path / "talk.eaf")
    options = [f"--turns={tmp_path}/turns.rttm", f"--template={tmp_path}/talk.eaf", f"--output_folder={tmp_path}/next"]
    Started([CTC / "next.py", MODEL, tmp_path, *options]).finish(says="of 1 recordings")
    draft = Eaf(tmp_path / "next/talk.eaf")
    for turn, name in ((2, "Ann"), (3, "Bo")):
        starts = [start / 1000 for start, *_ in draft.get_annotation_data_for_tier(f"default@{name}")]
        assert starts and all(talk.starts[turn] - 0.2 < start < talk.starts[turn + 1] for start in starts)


def test_find_listens_once_and_writes_lines_or_a_page(talk, tmp_path):
    word = max(talk.texts[2].split(), key=len).lower()
    command = [CTC / "find.py", MODEL, talk.path.parent, word, f"--index_folder={tmp_path}", "--top=3"]
    output = Started([*command, "--format=jsonl"]).finish(says="Listening to 1 recordings").output
    best, second, _ = (json.loads(line) for line in output.splitlines() if line.startswith("{"))
    assert talk.starts[2] < best["start"] < best["end"] < talk.starts[3] and best["score"] > 2 * second["score"]
    assert "Listening" not in Started([*command, f"--output={tmp_path}/found.html"]).finish().output
    page = (tmp_path / "found.html").read_text()
    assert page.count("<audio") == 3 and word.upper() in page and str(tmp_path.parent) not in page


def test_align_takes_a_folder_and_skips_a_recording_with_no_text(talk, tmp_path):
    for name, wave in zip("abc", talk.waves, strict=False):
        soundfile.write(tmp_path / f"{name}.wav", wave, 16000)
    (tmp_path / "a.txt").write_text(talk.texts[0])
    (tmp_path / "b.srt").write_text(f"1\n00:00:00,000 --> 00:00:01,000\n{talk.texts[1]}\n")
    command = [CTC / "align.py", MODEL, tmp_path, f"--segments={tmp_path}/clips.csv", f"--output_folder={tmp_path}/out"]
    Started(command).finish(2, "c.wav has no text")
    assert " ".join(row["text"] for row in rows(tmp_path / "clips.csv")) == " ".join(talk.texts[:2])
    assert json.loads((tmp_path / "out/b.wav.jsonl").read_text())["text"] == talk.texts[1]
