"""The transcribed clips of `probe_folder`, split as the ctc recipe will split them."""

import logging
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import replace

from auricle.data.clip import RESERVED, SPLITS, Clip
from auricle.data.scanning import scan
from auricle.data.split_record import BEGUN_SIDES
from auricle.errors import InputError
from auricle.options import Options, PretrainingOptions
from auricle.seeds import derive_seed

log = logging.getLogger(__name__)

_RECOGNISERS_SETTINGS = {
    "mode": "train",
    "valid_share": 0.05,
    "test_share": 0.05,
    "max_held_out_hours": 10.0,
    "min_duration": 0.1,
    "max_duration": 40.0,
    "speech_only": False,
    "drop_duplicates": False,
    BEGUN_SIDES: None,
}
# A twentieth of a few minutes is too little to judge by.
_SCORED_SHARE = 0.2
_ENOUGH_SCORED_SECONDS = 60.0


def probe_clips(hparams: Mapping[str, object]) -> list[Clip]:
    """Of `probe_folder`, or with `auto` of the run's own data, in a fixed random order."""
    folder = PretrainingOptions(hparams).probe_folder
    own = dict(_RECOGNISERS_SETTINGS)
    if folder != "auto":
        own |= {f"{split}_csv": None for split in SPLITS} | {"data_folder": folder, "use_listings": True}

    def transcribed(clips: Iterator[Clip]) -> Iterator[Clip]:
        """Files without a transcript are never opened."""
        return (replace(clip, origins={}) for clip in clips if clip.labels.get("wrd"))

    try:
        scanned = scan(ChainMap(own, hparams), need_text=True, annotate=transcribed)  # type: ignore[arg-type]
        clips = sorted((clip for clip in scanned if not clip.reason), key=lambda clip: derive_seed("probe", clip.id))
    except InputError as error:
        if folder != "auto":
            raise
        log.warning("The data's transcripts cannot be read, so there is no probe. %s", error)
        return []
    _top_up_validation(clips)
    return clips


def reserved_for_probe(hparams: Mapping[str, object]) -> Iterator[Clip]:
    """Those that the probe or the recogniser is scored on."""
    options = Options(hparams)
    has_no_validation = not options.valid_share and not options.test_share and not options.valid_csv
    if PretrainingOptions(hparams).probe_folder != "auto" or not has_no_validation:
        yield from (replace(clip, split=RESERVED) for clip in probe_clips(hparams) if clip.is_held_out)


def _top_up_validation(clips: list[Clip]) -> None:
    wanted = min(_SCORED_SHARE * sum(clip.duration for clip in clips), _ENOUGH_SCORED_SECONDS)
    seconds = sum(clip.duration for clip in clips if clip.split == "valid")
    for clip in clips:
        if clip.split == "train" and seconds + clip.duration <= wanted:
            clip.split = "valid"
            seconds += clip.duration
