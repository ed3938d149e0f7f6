"""Shards as other projects write them, and `auricle pack`."""

import gzip
import io
import json
import os
import tarfile
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
import webdataset

from auricle import InputError
from auricle.commands.pack import writing
from auricle.commands.pack.command import pack
from auricle.data import Batching, Dataset, Manifest, batching, manifest, read_audio
from auricle.data.manifest_index import digest_of
from auricle.data.manifest_writing import write_manifests
from auricle.data.sources import members, row_groups
from auricle.errors import AudioError
from auricle.files import sha256
from benchmarks.audio import CODECS, encode
from support import CTC, SAMPLES, noise, results, rows, scanned, train, write_audio

TEXTS = [f"wórd {number}" for number in range(6)]
WAVES = [noise(0.3 + 0.1 * number, seed=number) for number in range(6)]


def flac(wave):
    soundfile.write(content := io.BytesIO(), wave, 16000, "PCM_24", format="FLAC")
    return content.getvalue()


def write_tar(path, files):
    with tarfile.open(path, "w") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def by_webdataset(folder):
    with webdataset.ShardWriter(str(folder / "train-%03d.tar"), maxcount=4, verbose=0) as shards:
        for number, (wave, text) in enumerate(zip(WAVES, TEXTS, strict=True)):
            origin = {"id": "same", "wav": "gone.wav", "start": 61.5, "end": 63, "speaker": "ann"}
            shards.write({"__key__": f"a.b/{number}", "flac": flac(wave), "txt": text, "json": origin})


def like_shar(folder):
    write_tar(folder / "recording.000000.tar", {f"cut.{n}.flac": flac(wave) for n, wave in enumerate(WAVES)})
    with gzip.open(folder / "cuts.000000.jsonl.gz", "wt") as cuts:
        for number, (wave, text) in enumerate(zip(WAVES, TEXTS, strict=True)):
            said = {"start": 0, "duration": len(wave) / 16000, "text": text, "speaker": "ann"}
            print(json.dumps({"id": f"cut.{number}", "start": 7.0, "supervisions": [said]}), file=cuts)


def by_lhotse(folder):
    lhotse = pytest.importorskip("lhotse", reason="Lhotse's own writer is not installed")
    cuts = []
    for number, (wave, text) in enumerate(zip(WAVES, TEXTS, strict=True)):
        recording = lhotse.Recording.from_bytes(flac(np.concatenate([noise(1), wave])), f"cut.{number}")
        cuts.append(recording.to_cut().truncate(offset=1, preserve_id=True))
        cuts[-1].supervisions = [
            lhotse.SupervisionSegment("s", recording.id, 0, len(wave) / 16000, 0, text, None, "ann")
        ]
    lhotse.CutSet(cuts).to_shar(folder, {"recording": "flac"}, shard_size=4)


def like_nemo(folder):
    """Its last two clips are segments of one member."""
    files = {f"_data_{number}.flac": flac(wave) for number, wave in enumerate(WAVES[:4])}
    write_tar(folder / "audio_0.tar", files)
    write_tar(folder / "audio_1.tar", {"_long.flac": flac(np.concatenate(WAVES[4:]))})
    entries = [{"audio_filepath": name, "shard_id": 0} for name in files]
    entries += [{"audio_filepath": "_long.flac", "shard_id": 1, "offset": 0}]
    entries += [{"audio_filepath": "_long-sub1.flac", "shard_id": 1, "offset": len(WAVES[4]) / 16000}]
    with open(folder / "tarred_audio_manifest.json", "w") as file:
        for entry, wave, text in zip(entries, WAVES, TEXTS, strict=True):
            print(json.dumps(entry | {"duration": len(wave) / 16000, "text": text, "speaker": "ann"}), file=file)


def hub_columns(waves=WAVES):
    audio = [{"bytes": flac(wave), "path": f"{number}.flac" if number else None} for number, wave in enumerate(waves)]
    texts = (TEXTS * len(waves))[: len(waves)]
    return {"id": [1] * len(waves), "audio": audio, "sentence": texts, "speaker": [0] * len(waves)}


def by_pyarrow(folder):
    features = {"speaker": {"_type": "ClassLabel", "names": ["ann"]}, "audio": {"_type": "Audio"}}
    table = pa.table(hub_columns(), metadata={"huggingface": json.dumps({"info": {"features": features}})})
    pq.write_table(table, folder / "train-00000-of-00001.parquet", row_group_size=4)


def by_datasets(folder):
    datasets = pytest.importorskip("datasets", reason="Hugging Face's own writer is not installed")
    table = datasets.Dataset.from_dict(hub_columns()).cast_column("audio", datasets.Audio(decode=False))
    table.cast_column("speaker", datasets.ClassLabel(names=["ann"])).to_parquet(folder / "train.parquet", batch_size=4)


def kept_and_rejected(folder, *options):
    return scanned(f"--data_folder={folder}", "--valid_share=0", "--test_share=0", *options)


def assert_all_there(clips):
    clips = sorted(clips, key=lambda clip: clip.labels["wrd"])
    assert [(clip.labels["wrd"], clip.speaker) for clip in clips] == [(text, "ann") for text in TEXTS]
    for clip, wave in zip(clips, WAVES, strict=True):
        np.testing.assert_allclose(clip.read(16000), wave, atol=1e-4)


@pytest.mark.parametrize("write", [by_webdataset, like_shar, by_lhotse, like_nemo, by_pyarrow, by_datasets])
def test_shards_give_their_audio_and_labels_and_can_be_packed_again(tmp_path, write):
    (data := tmp_path / "data").mkdir()
    write(data)
    before = sorted(data.iterdir())
    kept, rejected = kept_and_rejected(data)
    assert not rejected and sorted(data.iterdir()) == before
    assert_all_there(kept)
    pack([str(data), str(tmp_path / "packed"), "--valid_share=0", "--test_share=0"])
    assert_all_there(kept_and_rejected(tmp_path / "packed")[0])


@pytest.mark.parametrize("write", [by_webdataset, like_shar, like_nemo, by_pyarrow])
@pytest.mark.parametrize("at_a_block", [False, True])
def test_a_cut_off_shard_is_reported_and_what_is_left_is_right(tmp_path, write, at_a_block):
    write(tmp_path)
    shard = min(path for path in tmp_path.iterdir() if path.suffix in (".tar", ".parquet"))
    size = shard.stat().st_size * 2 // 3
    if at_a_block and shard.suffix == ".tar":  # between two files, where tarfile sees an ordinary end
        with tarfile.open(shard) as tar:
            size = max(info.offset for info in tar if info.offset < size)
    os.truncate(shard, size)
    kept, rejected = kept_and_rejected(tmp_path)
    assert [(clip.path, clip.reason) for clip in rejected] == [(str(shard), "cut off")]
    assert len(kept) < len(WAVES) and (kept or shard.suffix == ".parquet")
    for clip in kept:
        np.testing.assert_allclose(clip.read(16000), WAVES[TEXTS.index(clip.labels["wrd"])], atol=1e-4)


@pytest.mark.parametrize("name", ["a.wav", "a.ogg", "a.mp3", "a.m4a"])
@pytest.mark.parametrize("read_at_once", [0, 2**22])
def test_a_member_decodes_as_the_file_does(tmp_path, monkeypatch, name, read_at_once):
    monkeypatch.setattr(members, "_READ_AT_ONCE", read_at_once)
    loose = tmp_path / name
    encode(loose, CODECS[loose.suffix], noise(6), 16000) if name[2] == "m" else write_audio(loose, 6)
    (data := tmp_path / "data").mkdir()
    write_tar(data / "a.tar", {name: loose.read_bytes(), "b.txt": b"no audio"})
    (clip,), (other,) = kept_and_rejected(data)
    assert other.reason == "not audio"
    np.testing.assert_array_equal(clip.read(16000), read_audio(loose, 16000))
    np.testing.assert_array_equal(clip.part(70000, 80000).read(16000), read_audio(loose, 16000, 70000, 80000))
    os.truncate(data / "a.tar", 2000)
    with pytest.raises(AudioError, match="shard ends"):
        clip.read(16000)


def test_nothing_is_guessed_about_several_recordings_or_loose_audio(tmp_path, caplog):
    write_tar(tmp_path / "a.tar", {"1.clean.flac": flac(WAVES[0]), "1.noisy.flac": flac(WAVES[1])})
    with pytest.raises(InputError, match=r"--audio_column=clean\.flac"):
        kept_and_rejected(tmp_path)
    assert [clip.stop for clip in kept_and_rejected(tmp_path, "--audio_column=noisy.flac")[0]] == [len(WAVES[1])]
    write_audio(tmp_path / "loose.wav")
    assert [clip.id for clip in kept_and_rejected(tmp_path)[0]] == ["loose.wav"]
    assert "shards are passed over" in caplog.text


def test_an_epoch_has_each_clip_once_and_reads_each_row_group_once(tmp_path, monkeypatch):
    waves = [noise(seconds) for seconds in np.random.default_rng(0).uniform(0.1, 0.2, 400)]
    pq.write_table(pa.table(hub_columns(waves)), tmp_path / "train.parquet", row_group_size=10)
    write_manifests(kept_and_rejected(tmp_path)[0], tmp_path, str(tmp_path))
    clips = Manifest(tmp_path / "train.csv", str(tmp_path))
    assert clips.shard_starts().tolist() == list(range(0, 400, 10))
    reads, read = Counter(), row_groups.read_row_group
    monkeypatch.setattr(row_groups, "read_row_group", lambda *place: reads.update([place[-1]]) or read(*place))
    monkeypatch.setattr(row_groups, "_MOST_GROUPS", 12)

    def epoch(shards_at_once, number=0):
        reads.clear()
        row_groups._groups.clear()
        epochs = Dataset(clips, None, shards_at_once=shards_at_once).epochs(Batching(0.6, 4), seed=1)
        order = [row for place in range(len(epochs)) for row in epochs.micro_batch(number, place).rows.tolist()]
        for row in order:
            clips[row].read(16000)
        return order

    first = epoch(4)
    assert sorted(first) == list(range(400)) and set(reads.values()) == {1}
    assert len({row // 10 for row in first[:20]}) == 4
    assert first == epoch(4) != epoch(4, number=1)
    assert epoch(None) and reads.total() > 200


def test_planning_in_parts_and_from_a_kept_index_changes_nothing(tmp_path, monkeypatch):
    by_webdataset(tmp_path)
    write_manifests(kept_and_rejected(tmp_path)[0], tmp_path, str(tmp_path))
    durations = np.random.default_rng(0).uniform(1, 9, 300)

    def plan():
        epochs = batching.Epochs(durations, Batching(20, 8), seed=1)
        return [epochs.micro_batch(1, place).rows.tolist() for place in range(len(epochs))]

    whole, plain = plan(), Manifest(tmp_path / "train.csv", "/data")
    monkeypatch.setattr(batching, "_ROWS_AT_A_TIME", 7)
    assert plan() == whole
    monkeypatch.setattr(manifest, "WORTH_KEEPING_BYTES", 100)
    manifest.index_large_manifests(tmp_path)
    mapped = Manifest(tmp_path / "train.csv", "/data")
    assert isinstance(mapped.durations.base, np.memmap) and mapped.shard_starts().tolist() == [0, 4]
    assert list(mapped) == list(plain)
    assert [digest_of(tmp_path / "train.csv") for _ in range(2)] == [sha256(tmp_path / "train.csv")] * 2
    (tmp_path / "train.csv").write_text("\n".join((tmp_path / "train.csv").read_text().splitlines()[:3]))
    assert len(Manifest(tmp_path / "train.csv", "/data")) == 2


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    pack([str(SAMPLES / "valid"), str(target := tmp_path_factory.mktemp("packed")), "--shard_mb=0.02"])
    return target


def test_packing_keeps_bytes_splits_and_labels_for_webdataset_too(packed, tmp_path):
    loose = {clip.id: clip for clip in scanned(f"--data_folder={SAMPLES / 'valid'}")[0]}
    shards = sorted(map(str, packed.glob("*.tar")))
    samples = list(webdataset.WebDataset(shards, shardshuffle=False))
    assert len(shards) > 4 and len(samples) == len(loose)
    for sample in samples:
        clip = loose[json.loads(sample["json"])["id"]]
        with open(clip.path, "rb") as file:
            assert (sample["opus"], sample["txt"].decode()) == (file.read(), clip.labels["wrd"])
        assert os.path.basename(sample["__url__"]).startswith(clip.split)
    for shard in shards:
        (tmp_path / os.path.basename(shard)).symlink_to(shard)  # with no index
    for folder in (packed, tmp_path):
        found = {clip.id: (clip.split, clip.stop, clip.labels) for clip in scanned(f"--data_folder={folder}")[0]}
        assert found == {name: (clip.split, clip.stop, clip.labels) for name, clip in loose.items()}


@pytest.mark.slow
def test_a_recogniser_trains_on_shards(packed, tmp_path):
    train(tmp_path, "--conv_channels=16", "--num_workers=1", recipe=CTC, data=packed).finish()
    assert "cer" in results(tmp_path)["test"] and ".tar::" in rows(tmp_path / "manifests/train.csv")[0]["wav"]


def test_packing_carries_on_after_a_stop_and_replaces_no_other_shards(packed, tmp_path, monkeypatch):
    arguments = [str(SAMPLES / "valid"), str(tmp_path), "--shard_mb=0.02", "--workers=1"]
    add_sample = writing._add_sample
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(
            writing, "_add_sample", lambda tar, key, *rest: add_sample(tar, key, *rest) if int(key) < 15 else 1 / 0
        )
        pack(arguments)
    with pytest.raises(InputError, match="partly packed"):
        scanned(f"--data_folder={tmp_path}")
    written = (tmp_path / "train-000000.tar").stat().st_mtime_ns
    pack(arguments)
    assert (tmp_path / "train-000000.tar").stat().st_mtime_ns == written
    assert all(path.read_bytes() == (tmp_path / path.name).read_bytes() for path in packed.glob("*-0*"))
    with pytest.raises(InputError, match="--overwrite"):
        pack([*arguments, "--shard_mb=5"])
    pack([*arguments, "--shard_mb=5", "--overwrite"])
    assert sorted(path.name for path in tmp_path.glob("train-*")) == ["train-000000.index", "train-000000.tar"]


@pytest.mark.parametrize("encoding", [[], ["--encode=flac"]])
def test_segments_share_their_recording_unless_they_are_encoded_anew(tmp_path, encoding):
    (data := tmp_path / "data").mkdir()
    (data / "long.flac").write_bytes(flac(np.concatenate(WAVES)))
    ends = np.cumsum([0, *map(len, WAVES)]) / 16000
    lines = [f"long.flac,{ends[n]},{ends[n + 1]},{text},ann\n" for n, text in enumerate(TEXTS)]
    (data / "metadata.csv").write_text(
        "".join(["wav,start_time,end_time,text,speaker\n", *lines, "gone.wav,0,1,a,b\n"])
    )
    pack([str(data), str(target := tmp_path / "packed"), *encoding])
    clips = kept_and_rejected(target)[0]
    assert_all_there(clips)
    assert len({clip.path for clip in clips}) == (len(WAVES) if encoding else 1)
    assert [row["wav"] for row in rows(target / "rejected.csv")] == ["$data_root/gone.wav"]
