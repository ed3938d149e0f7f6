"""Scoring a clip that is longer than any the model was trained on."""

from collections.abc import Callable

import torch
from torch import Tensor

from auricle.data.windows import cut_windows
from auricle.encoders import SpeechEncoder
from auricle.inference.options import InferenceOptions


def logits_in_windows(encoder: SpeechEncoder, waves: Tensor, samples: list[int], window_seconds: float) -> Tensor:
    """[clips, frames, tokens] for a padded batch. Each clip goes alone, in overlapping windows, as in `transcribe`."""
    clips = [
        frames_in_windows(encoder, wave[:length], window_seconds, lambda part: encoder.head(encoder(part)))
        for wave, length in zip(waves, samples, strict=True)
    ]
    return torch.nn.utils.rnn.pad_sequence(clips, batch_first=True)


def frames_in_windows(
    encoder: SpeechEncoder, wave: Tensor, window_seconds: float, encode: Callable[[Tensor], Tensor]
) -> Tensor:
    """[frames, width] for one clip: what `encode` gives for each of the encoder's frames."""
    frames_per_second = encoder.sample_rate / encoder.hop
    size = max(4, int(min(window_seconds, InferenceOptions.window_seconds) * frames_per_second))
    context = min(int(InferenceOptions.context_seconds * frames_per_second), size // 4)
    total = encoder.count_frames(len(wave))
    parts = []
    for frames in cut_windows(total, size, hop=size - 2 * context):
        is_first = frames.start == 0
        is_last = frames.stop == total
        stop = len(wave) if is_last else (frames.stop + 1) * encoder.hop
        output = encode(wave[None, frames.start * encoder.hop : stop])[0]
        parts.append(output[0 if is_first else context : len(frames) if is_last else size - context])
    return torch.cat(parts)
