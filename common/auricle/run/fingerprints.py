"""Short digests of the user's data, by which a restart tells whether it is still the same."""

import hashlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from auricle.data.file_facts import sample_content, surveying
from auricle.data.folders import walk
from auricle.data.listings.reader import ListingReader
from auricle.data.manifest import manifest_rows, real_path
from auricle.data.sources.members import file_of
from auricle.errors import AudioError
from auricle.files.atomic import sha256
from auricle.progress import progress_bar
from auricle.seeds import derive_seed

RECORDINGS = "recordings.npy"  # a row per recording: a hash of its name in the manifests, and one of its content


def digest_of_folder(root: str | None) -> str:
    """Of the names, sizes and times of its files. It changes whenever they may have."""
    paths = (os.path.join(folder, name) for folder, names in (walk(root) if root else ()) for name in names)
    return _digest_of_files(paths, root or "")


def digest_of_others(manifests: Path, root: str, is_walked: bool) -> str | None:
    """The same for the recordings that tables name outside the data folder. None if there are none."""
    names = [wav for wav in _recordings(manifests) if os.path.isabs(wav) or not is_walked]
    return _digest_of_files((real_path(wav, root) for wav in names), root) if names else None


def _digest_of_files(paths: Iterable[str], root: str) -> str:
    digest = hashlib.sha256()
    for path in paths:
        status = os.stat(path) if os.path.exists(path) else None
        digest.update(ascii((path.removeprefix(root), status and (status.st_size, status.st_mtime_ns))).encode())
    return digest.hexdigest()


def digest_of_table(table: Path) -> str:
    files = ListingReader("").layout_of(table).files()
    return "".join(sha256(path)[:32] for path in files if os.path.isfile(path))


def fingerprint_recordings(manifests: Path, root: str, cache: Path) -> np.ndarray:
    """The rows of `RECORDINGS`, sorted. A copy or a move changes none."""
    names = _recordings(manifests)
    rows = [np.empty((0, 2), np.uint64)]
    with (
        surveying(sample_content, "content", cache) as survey,
        progress_bar("Fingerprinting", None, " files", transient=True) as bar,
    ):
        while chunk := list(itertools.islice(names, 2000)):
            facts = zip(chunk, survey([real_path(wav, root) for wav in chunk]), strict=True)
            found = [(derive_seed(wav), fact[1]) for wav, fact in facts if not isinstance(fact, AudioError)]
            rows.append(np.array(found, np.uint64).reshape(-1, 2))
            bar.update(len(chunk))
    return np.unique(np.concatenate(rows), axis=0)


def replaced_recordings(stored: Path, fresh: Path) -> set[str]:
    """The recordings that both sets of manifests have, with another content."""
    before = np.load(stored / RECORDINGS)
    now = np.load(fresh / RECORDINGS)
    shared, then_at, now_at = np.intersect1d(before[:, 0], now[:, 0], return_indices=True)
    replaced = set(shared[before[then_at, 1] != now[now_at, 1]].tolist())
    return {wav for wav in _recordings(fresh) if derive_seed(wav) in replaced} if replaced else set()


def _recordings(manifests: Path) -> Iterator[str]:
    """The files, which may be shards. The rows of one mostly lie together, and repeats beyond that do no harm."""
    return (wav for wav, _ in itertools.groupby(file_of(row[2]) for _, row in manifest_rows(manifests) if row[2:]))
