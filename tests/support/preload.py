"""What the drill's parent process imports once, so that each process forked from it starts at once."""

import gc
import importlib
from contextlib import suppress

for name in (
    *("auricle", "auricle.runner.modes.train", "pandas", "torch._dynamo", "torch.onnx._internal.exporter._compat"),
    *(f"transformers.models.{model}.modeling_{model}" for model in ("wav2vec2", "llama", "whisper")),
    *(f"transformers.models.wav2vec2.{part}_wav2vec2" for part in ("feature_extraction", "tokenization")),
    *(f"transformers.models.{model}.modeling_{model}" for model in ("hubert", "wavlm", "wav2vec2_bert")),
    *("peft", "transformers.models.whisper.feature_extraction_whisper"),
    *("torch.distributed.checkpoint", "auricle.training.parallel.sharded", "pyarrow.parquet"),
    *("av", "mir_eval", "sacrebleu", "onnxruntime", "onnxscript", "torchdiffeq"),
):
    with suppress(ImportError):
        importlib.import_module(name)

with suppress(ImportError, AttributeError):  # a table of some thousand patterns, which each export would compile anew
    importlib.import_module("transformers.conversion_mapping").get_checkpoint_conversion_mapping("wav2vec2")

gc.freeze()  # or each child's collector would go through all these objects, and so copy their memory
