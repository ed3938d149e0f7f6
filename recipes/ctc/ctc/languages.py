"""Several languages in one model: which each clip is in, and how often training hears each."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import auricle
from auricle.data import column_name, mix_by, read_label

LABEL = "language"


def with_languages(column: str, clips: Iterator[auricle.Clip]) -> Iterator[auricle.Clip]:
    """For the scan, which gives a clip all the cells of its row."""
    for clip in clips:
        language = clip.labels.get(column_name(column), "").strip()
        text = clip.labels.get("wrd", "")
        if text and not language and not clip.reason:
            raise auricle.InputError(
                f"{clip.source or clip.path} names no language in a column '{column}'. Give each clip one, in a "
                "table, or correct --language_column."
            )
        clip.labels = {"wrd": text, LABEL: language}
        yield clip


def balanced(datasets: dict[str, auricle.Dataset], temperature: float, tells: bool) -> dict[str, auricle.Dataset]:
    """A language's share of the training audio follows its hours to the power of 1 / `temperature`."""
    manifest = datasets["train"].manifest
    names = [name for _, name in read_label(manifest.path, LABEL)]
    seconds = defaultdict[str, float](float)
    for name, duration in zip(names, manifest.durations.tolist(), strict=True):
        seconds[name] += duration
    heard = {name: seconds[name] ** (1 / temperature) for name in sorted(seconds)}
    if tells:
        for name, own in heard.items():
            share = own / sum(heard.values())
            auricle.log.info("%s has %.0f minutes, and gets %.0f%% of training.", name, seconds[name] / 60, 100 * share)
        _warn_of_unscored(datasets, set(heard))
    if temperature == 1:
        return datasets
    clips = Counter(names)
    return mix_by(datasets, LABEL, {name: clips[name] * own / seconds[name] for name, own in heard.items()})


def _warn_of_unscored(datasets: dict[str, auricle.Dataset], languages: set[str]) -> None:
    for split in (split for split in ("valid", "test") if split in datasets):
        if absent := languages - {name for _, name in read_label(datasets[split].manifest.path, LABEL)}:
            auricle.log.warning(
                "The %s split has no clip in %s. To score each language, give --%s_csv.",
                *(split, ", ".join(sorted(absent)), split),
            )
