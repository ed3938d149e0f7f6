"""Writing one shard, and its index."""

import io
import json
import os
import tarfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from auricle.commands.pack.plan import Encoding, Sample, Shard
from auricle.data.listings.layout import CHANNEL_COLUMN
from auricle.data.listings.webdataset import INDEX_SUFFIX, OWN_CLIPS
from auricle.data.sources.audio_file import has_audio_suffix, inspect_audio, read_audio
from auricle.data.sources.members import open_bytes
from auricle.errors import AudioError, InputError
from auricle.files.ownership import Outputs

#: libsndfile's names for each container and its samples.
FORMATS = {"flac": ("FLAC", "PCM_16"), "opus": ("OGG", "OPUS"), "wav": ("WAV", "PCM_16")}
_SUFFIX_BY_START = {b"fLaC": ".flac", b"OggS": ".ogg", b"RIFF": ".wav"}


def index_name(shard: Shard) -> str:
    return str(Path(shard.name).with_suffix(INDEX_SUFFIX))


def write_shard(outputs: Outputs, shard: Shard, digest: str, encoding: Encoding) -> None:
    """The index comes last, and so says that the shard is whole."""
    with outputs.file(shard.name) as file, tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT) as tar:
        numbered = enumerate(shard.samples, shard.first_key)
        recordings = [_add_sample(tar, f"{number:09d}", sample, encoding) for number, sample in numbered]
    size = (outputs.folder / shard.name).stat().st_size
    index = {"format_version": 1, "tar_bytes": size, "plan": digest, "recordings": recordings}
    outputs.write_text(index_name(shard), json.dumps(index, ensure_ascii=False))


def _add_sample(tar: tarfile.TarFile, key: str, sample: Sample, encoding: Encoding) -> dict[str, Any]:
    clips = [json.loads(cells) for cells in sample.clips]
    try:
        audio, suffix, measured = _encoded(sample, clips[0], encoding) if encoding.format else _as_it_is(sample)
    except AudioError as error:
        raise InputError(
            f"{sample.path} cannot be read ({error.reason}: {error.detail}). Add --verify_audio=True and --overwrite "
            "to leave out all such files."
        ) from None
    is_whole = len(clips) == 1 and (encoding.format or (clips[0]["start"], clips[0]["stop"]) == ("0", str(measured[1])))
    if is_whole:
        del clips[0]["start"], clips[0]["stop"]
    with audio:
        offset, size = _add(tar, key + suffix, audio)
    facts = (clips[0] if is_whole else {}) | {OWN_CLIPS: clips}
    _add(tar, f"{key}.json", io.BytesIO(json.dumps(facts, ensure_ascii=False).encode()))
    if is_whole and clips[0].get("wrd"):
        _add(tar, f"{key}.txt", io.BytesIO(clips[0]["wrd"].encode()))
    return {"member": [offset, size, key + suffix], "measured": measured, "clips": clips}


def _as_it_is(sample: Sample) -> tuple[BinaryIO, str, tuple[int, int, int]]:
    measured = inspect_audio(sample.path)
    audio = open_bytes(sample.path)
    if has_audio_suffix(sample.path):
        return audio, os.path.splitext(sample.path)[1].lower(), measured
    return audio, _SUFFIX_BY_START.get(audio.read(4), ".mp3"), measured  # Auricle's decoders go by the content


def _encoded(sample: Sample, clip: dict[str, str], encoding: Encoding) -> tuple[BinaryIO, str, tuple[int, int, int]]:
    channel = int(clip.pop(CHANNEL_COLUMN)) if CHANNEL_COLUMN in clip else encoding.channel
    wave = read_audio(sample.path, encoding.sample_rate, int(clip["start"]), int(clip["stop"]), channel)
    container, subtype = FORMATS[str(encoding.format)]
    audio = io.BytesIO()
    soundfile.write(audio, np.clip(wave, -1, 1), encoding.sample_rate, subtype, format=container)
    return audio, f".{encoding.format}", (encoding.sample_rate, len(wave), 0)


def _add(tar: tarfile.TarFile, name: str, content: BinaryIO) -> tuple[int, int]:
    """Returns where its bytes begin, and how many they are."""
    info = tarfile.TarInfo(name)
    info.size = content.seek(0, os.SEEK_END)
    content.seek(0)
    tar.addfile(info, content)
    return tar.offset - info.size - (-info.size % tarfile.BLOCKSIZE), info.size
