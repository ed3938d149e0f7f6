"""What cleaning would do to a run's training data, from a sample of it."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from auricle.data.cleaning.clean import NO_SPEECH, REPEAT, cleaned
from auricle.data.clip import Clip
from auricle.data.manifest import Manifest
from auricle.options import Options
from auricle.seeds import derive_rng

_LONGEST_SECONDS = 60.0
_WORTH_CUTTING = 0.25  # a share without speech
_HARDLY_SPEECH = 0.95


def cleaning_advice(manifest: Manifest, values: dict[str, object]) -> Iterator[str]:
    options = Options(values)
    if not options.check_cleaning_minutes or (options.speech_only and options.drop_duplicates):
        return
    sample = list(_sample(manifest, 60 * options.check_cleaning_minutes))
    seconds: dict[str, float] = defaultdict(float)
    for clip in cleaned(sample, Options(values | {"speech_only": True, "drop_duplicates": False}), True, None):
        seconds[clip.reason] += clip.duration
    total = sum(seconds.values())
    silent = seconds[NO_SPEECH] / total
    is_transcribed = "wrd" in manifest.columns  # such clips are never cut
    if not options.speech_only and not is_transcribed and _WORTH_CUTTING < silent < _HARDLY_SPEECH:
        yield (
            f"{silent:.0%} of a sample of {total / 60:.1f} minutes is not speech. If speech is what the model is for, "
            "add --speech_only=True. It cuts only clips that have no labels."
        )
    if not options.drop_duplicates:
        clips = cleaned(sample, Options(values | {"speech_only": False, "drop_duplicates": True}), True, None)
        if repeated := sum(clip.duration for clip in clips if clip.reason == REPEAT):
            yield (
                f"{repeated / total:.1%} of a sample of {total / 60:.1f} minutes is a repeat, and all the data will "
                "have more. To keep repeats out of the test, add --drop_duplicates=True."
            )


def _sample(manifest: Manifest, seconds: float) -> Iterator[Clip]:
    """Clips at random, and of a long one a minute at random."""
    rng = derive_rng("cleaning")
    rows = rng.permutation(len(manifest))
    lengths = np.minimum(manifest.durations[rows], _LONGEST_SECONDS)
    for row in sorted(rows[: 1 + np.cumsum(lengths).searchsorted(seconds)].tolist()):
        if (clip := manifest[row]).stop is not None:
            windows = list(clip.windows(_LONGEST_SECONDS))
            yield windows[rng.integers(len(windows))]
