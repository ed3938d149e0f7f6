"""Options that make each recipe's tiny.yaml take about a second."""

from support import SAMPLES, small_cnn

_SPEECH = [f"--data_folder={SAMPLES / 'valid'}", "--max_eval_batches=2"]
_OPTIONS = {
    "wav2vec": "--update_seconds=5 --micro_batch_seconds=2.5 --conv_channels=16 --probe_folder=null",
    "bestrq": "--fixed_accumulation=2 --micro_batch_seconds=2.5 --hidden_size=48 --num_heads=2 --num_layers=2 "
    "--codebook_size=64 --probe_folder=null",
    "ctc": "--fixed_accumulation=2 --micro_batch_seconds=3 --conv_channels=16",
    "classifier": "--label_column=voice --window_seconds=1 --batch_size=8 --micro_batch_size=4 --cnn_channels=[8,16]",
    "audio_llm": "--encoder=mel --encoder_source=null --mel_channels=16 --cache_encoder=False --hidden_size=32 "
    "--update_seconds=5 --micro_batch_seconds=3 --max_answer_tokens=10 --train_sample_size=1",
    "diffusion": "--channels=8 --depth=0 --mel_bands=8 --patch_frames=8 --hop_samples=128 --patch_overlap=0 "
    "--batch_size=32 --micro_batch_size=16 --warmup_steps=4 --dropout=0.1 --bound_draws=1 --logged_samples=1 "
    "--logged_samples_tolerance=0.1 --test_ode_examples=1 --ode_tolerance=0.1",
}


def small_options(recipe, folder):
    if recipe != "rewrite":
        return [*_SPEECH, *_OPTIONS[recipe].split()]
    sizes = ["--batch_size=8", "--micro_batch_size=4", "--latency_runs=1"]
    return [f"--model={small_cnn(folder)}", f"--data_folder={folder / 'data'}", *sizes]
