"""`data.html`: how much was kept and left out, and why, with examples to listen to."""

import base64
import io
from contextlib import suppress

import soundfile

from auricle.data.manifest import real_path
from auricle.data.manifest_writing import Amount, Counts, Sample
from auricle.data.sources.audio_file import read_audio
from auricle.errors import AudioError
from auricle.files.ownership import Outputs
from auricle.files.privacy import last_names
from auricle.reporting.report import template

_RATE = 16000
_SECONDS = 8


def write_data_page(outputs: Outputs, counts: Counts, root: str, channel: int | None) -> None:
    sections = {
        "Kept": counts["kept"],
        "Left out": counts["rejected"],
        "Kept, with a repair": counts.get("repaired", {}),
    }
    total = sum(amount["seconds"] for name in ("Kept", "Left out") for amount in sections[name].values())

    def described(name: str, amount: Amount) -> dict[str, object]:
        samples = [_playable(sample, root, channel) for sample in amount.get("samples", [])]
        share = amount["seconds"] / total
        return {
            "name": name,
            "clips": amount["clips"] - amount.get("repeats", 0),
            "hours": amount["seconds"] / 3600,
            "share": share,
            "samples": samples,
        }

    shown = {
        title: [described(name, amount) for name, amount in amounts.items() if amount["clips"]]
        for title, amounts in sections.items()
    }
    outputs.write_text(
        "data.html", template("data.html").render(title=f"Data of {outputs.folder.resolve().name}", sections=shown)
    )


def _playable(sample: Sample, root: str, channel: int | None) -> dict[str, object]:
    wav, start, stop, seconds, detail = sample
    shown: dict[str, object] = last_names(
        {"file": wav.removeprefix("$data_root/"), "detail": detail.replace(f"{root}/", "")}
    )
    if stop and seconds:
        rate = (stop - start) / seconds
        shown["detail"] = shown["detail"] or f"{start / rate:.2f} to {stop / rate:.2f} s"
        with suppress(AudioError):  # then there is nothing to hear, and the reason says why
            wave = read_audio(real_path(wav, root), _RATE, start, min(stop, start + round(_SECONDS * rate)), channel)
            soundfile.write(encoded := io.BytesIO(), wave.clip(-1, 1), _RATE, format="MP3")
            shown["sound"] = base64.b64encode(encoded.getvalue()).decode()
    return shown
