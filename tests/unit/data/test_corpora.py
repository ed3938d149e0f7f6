import gzip
import json
import os
import shutil

import pytest

from auricle import InputError
from auricle.data import find_files
from auricle.data.manifest import Manifest
from auricle.data.manifest_writing import write_manifests
from support import scanned, write_audio

LAYOUTS = {
    "librispeech": {"clips/1-2.trans.txt": "a HELLO THERE\nb BYE\n"},
    "beside": {"clips/a.txt": "\ufeffHELLO\r\nTHERE\r\n", "clips/b.TXT": "BYE"},
    "common voice": {
        "train.tsv": "client_id\tpath\tsentence\nx\ta.wav\tHELLO THERE\n",
        "dev.tsv": "client_id\tpath\tsentence\nx\tb.wav\tBYE\n",
        "validated.tsv": "client_id\tpath\tsentence\nx\ta.wav\tHELLO THERE\nx\tb.wav\tBYE\n",
    },
    "kaldi": {"data/train/wav.scp": "u1 clips/a.wav\nu2 clips/b.wav\n", "data/train/text": "u1 HELLO THERE\nu2 BYE\n"},
    "hugging face csv": {"metadata.csv": "file_name,transcription\nclips/a.wav,HELLO THERE\nclips/b.wav,BYE\n"},
    "hugging face jsonl": {
        "clips/metadata.jsonl": '{"file_name": "a.wav", "text": "HELLO THERE"}\n\n{"file_name": "b.wav", "text": "BYE"}'
    },
    "nemo": {
        "train_manifest.json": '{"audio_filepath": "clips/a.wav", "duration": 2.0, "text": "HELLO THERE"}\n'
        '{"audio_filepath": "clips/b.wav", "duration": 2, "text": "BYE"}\n'
    },
    "fairseq": {
        "train.tsv": "/another/machine\nclips/a.wav\t16000\nclips/b.wav\t16000\n",
        "train.wrd": "HELLO THERE\nBYE\n",
    },
    "fairseq letters": {
        "train.tsv": "/another/machine\nclips/a.wav\t16000\nclips/b.wav\t16000\n",
        "train.ltr": "H E L L O | T H E R E |\nB Y E |\n",
    },
    "common voice with a tab": {
        "train.tsv": "client_id\tpath\tsentence\tup_votes\nx\ta.wav\tHELLO\tTHERE\t2\nx\tb.wav\tBYE\t2\n",
    },
    "speechbrain csv": {
        "train.csv": "ID, duration, wav, wrd\n1, 2.0, $data_root/clips/a.wav, HELLO THERE\n"
        "2, 2.0, $data_root/clips/b.wav, BYE"
    },
    **{
        f"speechbrain json {indent}": {
            "train.json": json.dumps(
                {
                    "1": {"wav": "{data_root}/clips/a.wav", "length": 2.0, "words": "HELLO THERE"},
                    "2": {"wav": {"file": "{data_root}/clips/b.wav", "start": 0, "stop": 16000}, "words": "BYE"},
                },
                indent=indent,
            )
        }
        for indent in (None, 2)
    },
}


def lay_out(folder, files):
    for name in ("a", "b"):
        write_audio(folder / f"clips/{name}.wav", 2, 8000)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return f"--data_folder={folder}"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_known_corpus_is_recognised(tmp_path, layout):
    kept, rejected = scanned(lay_out(tmp_path, LAYOUTS[layout]))
    found = sorted((os.path.basename(clip.path), clip.duration, clip.labels["wrd"]) for clip in kept)
    assert (found, rejected) == ([("a.wav", 2.0, "HELLO THERE"), ("b.wav", 2.0, "BYE")], [])


@pytest.mark.parametrize(
    "files",
    [
        {"wav.scp": "r clips/a.wav\n", "segments": "u1 r 0.25 1.0\nu2 r 1.0 2.01\n"},
        {
            "manifest.jsonl": '{"audio_filepath": "clips/a.wav", "offset": 0.25, "duration": 0.75}\n'
            '{"audio_filepath": "clips/a.wav", "offset": 1}'
        },
    ],
)
def test_times_become_samples_at_the_files_own_rate(tmp_path, files):
    kept, rejected = scanned(lay_out(tmp_path, files))
    assert [(clip.start, clip.stop) for clip in kept] == [(2000, 8000), (8000, 16000)]
    assert len({clip.id for clip in kept}) == 2
    assert [clip.reason for clip in rejected] == ["not listed"]


def test_a_piped_command_is_refused_and_not_run(tmp_path):
    with pytest.raises(InputError, match=r"wav.scp, line 2: this is a piped command"):
        scanned(lay_out(tmp_path, {"wav.scp": f"a clips/a.wav\nb touch {tmp_path}/ran |\n"}))
    assert not (tmp_path / "ran").exists()


def test_a_messy_folder(tmp_path):
    data = tmp_path / "data"
    good = ["a/1.wav", "a/1.flac", "b/1.wav", 'b/é, "x" $y=#1.WAV', "b/two\nlines.wav"]
    for name in [*good, ".hidden/1.wav", "b/._1.wav", "__MACOSX/1.wav", "../elsewhere/2.wav", "../sibling.wav"]:
        write_audio(data / name)
    write_audio(data / "short.wav", 0.01)
    (data / "empty.wav").touch()
    os.mkfifo(data / "pipe.wav")
    for link, target in {
        "a/loop": data,
        "up": tmp_path,
        "0again": data / "b",
        "linked": "../elsewhere",
        "dead.wav": "no",
    }.items():
        (data / link).symlink_to(target)

    kept, rejected = scanned(f"--data_folder={data}")
    assert sorted(clip.id for clip in kept) == sorted([*good, "linked/2.wav"])
    assert sorted(clip.reason for clip in rejected) == ["empty", "missing", "not audio", "too short"]

    write_manifests(kept, tmp_path, str(data))
    manifests = [Manifest(tmp_path / f"{split}.csv", str(data)) for split in ("train", "valid", "test")]
    assert sorted((clip.id, clip.path) for each in manifests for clip in each) == sorted((c.id, c.path) for c in kept)


def test_the_split_survives_a_move_a_seed_and_new_files(tmp_path):
    for number in range(100):
        write_audio(tmp_path / f"one/{number}.wav", 0.2)
    before = {clip.id: clip.split for clip in scanned(f"--data_folder={tmp_path}/one")[0]}
    shutil.move(tmp_path / "one", tmp_path / "test_two")
    for number in range(100, 130):
        write_audio(tmp_path / f"test_two/{number}.wav", 0.2)
    after = {clip.id: clip.split for clip in scanned(f"--data_folder={tmp_path}/test_two", "--seed=9")[0]}
    assert before.items() <= after.items()
    assert set(before.values()) == {"train", "valid", "test"}


def test_split_folders_and_tables_for_one_split(tmp_path):
    for name in ("Train-100/a", "train-100/b", "dev-clean/c", "validation/d", "x/testing/e", "loose/f"):
        write_audio(tmp_path / f"data/{name}.wav")

    def splits(*options):
        return {clip.id[-5]: clip.split for clip in scanned(f"--data_folder={tmp_path}/data", *options)[0]}

    assert splits() == {"a": "train", "b": "train", "c": "valid", "d": "valid", "e": "test", "f": "train"}
    (tmp_path / "v.csv").write_text("wav\nloose/f.wav\n")
    assert splits(f"--valid_csv={tmp_path}/v.csv") == {"a": "train", "b": "train", "e": "test", "f": "valid"}


def test_files_on_a_command_line_get_distinct_names(tmp_path):
    paths = [str(write_audio(tmp_path / name)) for name in ("a/1.wav", "b/1.wav")]
    assert [name for _, name in find_files([paths[0], str(tmp_path / "b")])] == ["a/1.wav", "b/1.wav"]


def test_a_table_of_everything_leaks_no_held_out_clip(tmp_path):
    for name, numbers in {"metadata": range(4), "train": [0, 1], "dev": [2], "test": [3]}.items():
        paths = [write_audio(tmp_path / f"{number}.wav").name for number in numbers]
        (tmp_path / f"{name}.csv").write_text("\n".join(["wav", *paths]))
    kept, _ = scanned(f"--data_folder={tmp_path}")
    assert [clip.split for clip in sorted(kept, key=lambda clip: clip.id)] == ["train", "train", "valid", "test"]


@pytest.mark.parametrize(
    ("columns", "cells"),
    [
        ("start,end", "00:00:00.250,0:01.5"),
        ("start_ms,end_ms", "250,1500"),
        ("Begin Time (s),End Time (s)", "0.25,1.5"),
        ("onset,offset", "0.25,1.5"),
        ("offset_ms,duration_ms", "250,1250"),
        ("start_sample,end_sample", "2000,12000"),
    ],
)
def test_times_in_any_unit_name_the_same_samples(tmp_path, columns, cells):
    (clip,), _ = scanned(lay_out(tmp_path, {"train.csv": f"wav,{columns}\nclips/a.wav,{cells}\n"}))
    assert (clip.start, clip.stop) == (2000, 12000)


def test_times_in_frames_are_not_guessed(tmp_path):
    with pytest.raises(InputError, match="how long is a frame of 'start_frame'"):
        scanned(lay_out(tmp_path, {"train.csv": "wav,start_frame,end_frame\nclips/a.wav,25,150\n"}))


def test_pretraining_gets_the_common_voice_clips_that_no_split_has(tmp_path):
    files = LAYOUTS["common voice"] | {"validated.tsv": LAYOUTS["common voice"]["validated.tsv"] + "x\tc.wav\tMORE\n"}
    write_audio(tmp_path / "clips/c.wav")
    splits = {os.path.basename(clip.path): clip.split for clip in scanned(lay_out(tmp_path, files))[0]}
    assert splits == {"a.wav": "train", "b.wav": "valid", "c.wav": "train"}


def spoken(folder):
    kept, _ = scanned(f"--data_folder={folder}")
    return sorted((clip.split, clip.start, clip.stop, clip.labels["wrd"], clip.speaker) for clip in kept)


@pytest.mark.parametrize("kind", ["cuts", "supervisions"])
def test_lhotse_manifests(tmp_path, kind):
    for split, name in (("train", "a"), ("dev", "b")):
        sources = [{"type": "file", "channels": [0], "source": str(write_audio(tmp_path / f"{name}.wav", 3))}]
        recording = {"id": name, "sources": sources, "sampling_rate": 16000, "num_samples": 48000, "duration": 3.0}
        said = {"id": f"{name}-1", "recording_id": name, "duration": 1.0, "text": name, "speaker": "s"}
        cut = {"id": name, "start": 1.0, "duration": 2, "recording": recording, "supervisions": [said | {"start": 0.5}]}
        files = {"cuts": cut} if kind == "cuts" else {"recordings": recording, "supervisions": said | {"start": 1.5}}
        for part, entry in files.items():
            (tmp_path / f"corpus_{part}_{split}.jsonl.gz").write_bytes(gzip.compress(json.dumps(entry).encode()))
    assert spoken(tmp_path) == [("train", 24000, 40000, "a", "s"), ("valid", 24000, 40000, "b", "s")]
    (tmp_path / f"corpus_{kind}_dev.jsonl.gz").write_bytes(gzip.compress(b'{"id": "x"}')[:-9])
    with pytest.raises(InputError, match=r"dev.jsonl.gz, line \d: it cannot be read"):
        spoken(tmp_path)


def test_multilingual_librispeech(tmp_path):
    for split, speaker in (("train", 10), ("dev", 20)):
        write_audio(tmp_path / f"{split}/audio/{speaker}/7/{speaker}_7_000001.flac")
        (tmp_path / split / "transcripts.txt").write_text(f"{speaker}_7_000001\tdzień dobry\n")
    assert spoken(tmp_path) == [("train", 0, 16000, "dzień dobry", "10"), ("valid", 0, 16000, "dzień dobry", "20")]


def test_fleurs(tmp_path):
    for split in ("train", "dev"):
        write_audio(tmp_path / f"audio/{split}/123.wav")
        (tmp_path / f"{split}.tsv").write_text('9\t123.wav\t"Hi, you.\thi you\th i | y o u |\t16000\tFEMALE\n')
    assert spoken(tmp_path) == [("train", 0, 16000, '"Hi, you.', ""), ("valid", 0, 16000, '"Hi, you.', "")]


@pytest.mark.parametrize(
    "splits",
    [{"development": "train", "evaluation": "test"}, {"train": "train", "development": "valid", "eval": "test"}],
)
def test_development_is_trained_on_where_evaluation_is_the_only_other_part(tmp_path, splits):
    for folder in splits:
        write_audio(tmp_path / folder / "a.wav")
    assert {clip.id[:-6]: clip.split for clip in scanned(f"--data_folder={tmp_path}")[0]} == splits


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["table", "other column", "kaldi", "librispeech"])
def test_a_group_stays_on_one_side(tmp_path, layout):
    names = [f"{speaker}-1-{take}" for speaker in range(8) for take in range(6)]
    for name in names:
        write_audio(tmp_path / f"{name}.wav", 0.2)
    column = "village" if layout == "other column" else "speaker"
    header = "wav,Village" if layout == "other column" else "wav,client_id"
    files = {
        "kaldi": {"wav.scp": [f"{n} {n}.wav" for n in names], "utt2spk": [f"{n} {n[0]}" for n in names]},
        "librispeech": {"a.trans.txt": [f"{name} HI" for name in names]},
    }.get(layout, {"metadata.csv": [header, *(f"{name}.wav,{name[0]}" for name in names)]})
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))

    def sides(*options):
        return {(os.path.basename(c.path)[0], c.split) for c in scanned(f"--data_folder={tmp_path}", *options)[0]}

    grouped = sides(f"--group_column={column}")
    assert len(sides("--hold_out=recordings")) > len(grouped) == 8 and {split for _, split in grouped} == {
        "train",
        "valid",
        "test",
    }
    with pytest.raises(InputError, match="no clip has such a value"):
        sides("--group_column=absent")


def test_a_listing_in_another_code_page_is_neither_garbled_nor_passed_over(tmp_path):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "metadata.csv").write_text("file_name,text\na.wav,привет мир", "cp1251")
    with pytest.raises(InputError, match=r"metadata\.csv, line 2 .* --encoding"):
        scanned(f"--data_folder={tmp_path}")
