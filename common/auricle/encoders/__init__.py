"""Speech encoders behind one interface, with a module for each family. Importing one here adds it."""

from auricle.encoders import conformer, convnet, wav2vec, whisper  # noqa: F401
from auricle.encoders.block_head import BlockHead
from auricle.encoders.choice import encoder_of, frame_counter, is_speech_encoder, load_encoder, untrained_model
from auricle.encoders.conformer import Conformer
from auricle.encoders.conformer_new import conformer_config, new_conformer
from auricle.encoders.convnet import new_convnet
from auricle.encoders.interface import Masks, SpeechEncoder
from auricle.encoders.lora import add_lora, is_unmerged, merged_weights, name_source, save_adapter
from auricle.encoders.mms import check_language, ensure_adapters, fetch_language, is_adapter_weight, save_language
from auricle.encoders.wav2vec import Wav2Vec2
from auricle.encoders.wav2vec_fast import FastEncoder, count_frames
from auricle.encoders.wav2vec_folder import (
    WAV2VEC_RATE,
    expects_normalised_audio,
    normalises,
    save_wav2vec,
    wav2vec_config,
)
from auricle.encoders.whisper import new_whisper

__all__ = [
    "WAV2VEC_RATE",
    "BlockHead",
    "Conformer",
    "FastEncoder",
    "Masks",
    "SpeechEncoder",
    "Wav2Vec2",
    "add_lora",
    "check_language",
    "conformer_config",
    "count_frames",
    "encoder_of",
    "ensure_adapters",
    "expects_normalised_audio",
    "fetch_language",
    "frame_counter",
    "is_adapter_weight",
    "is_speech_encoder",
    "is_unmerged",
    "load_encoder",
    "merged_weights",
    "name_source",
    "new_conformer",
    "new_convnet",
    "new_whisper",
    "normalises",
    "save_adapter",
    "save_language",
    "save_wav2vec",
    "untrained_model",
    "wav2vec_config",
]
