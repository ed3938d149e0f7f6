"""Every recipe and script on the pretend GPU: none mixes devices, and each waits just where it must."""

import math
import signal
import tempfile
from collections import Counter
from functools import partial

import pytest
import torch

import auricle
from auricle.encoders import load_encoder
from faults.training import UPDATE, signal_group
from support import NAMES, ROOT, SAMPLES, noise, pretend_gpu, results, small_config
from support.pretend_runs import OnPretendGpu, in_own_process, run_named_test
from support.processes import Injection, read_metrics
from support.small_encoders import save_small
from support.small_runs import small_options

CLIP = min((SAMPLES / "valid").glob("*.opus"))
_SPEECH = "--hidden_size=32 --feed_forward_size=32 --num_layers=1 --position_kernel=8"
OPTIONS = {
    "wav2vec": f"{_SPEECH} --precision=fp16 --probe_folder={SAMPLES / 'valid'} --probe_steps=2 --probe_minutes=0.05",
    "bestrq": "--codebooks=2 --noise_share=0.5 --speaker_share=0.5 --dropout=0.1",
    "hubert": "--dropout=0.1 --speed_change=0.1",
    "ctc": _SPEECH,
    "classifier": "--sample_rate=8000 --frame_samples=64 --hop_samples=160 --mel_bands=8",
    "audio_llm": "--num_layers=1 --mel_bands=16 --max_answer_tokens=10",
    "diffusion": "--batch_size=8 --micro_batch_size=4 --logged_samples_tolerance=0.5 --ode_tolerance=0.5",
    "rewrite": "--augmentation=mix_gaussian_small --precision=auto",
}
SCRIPTS = {
    "wav2vec": [["extract_features.py", CLIP, "--precision=bf16"]],
    "ctc": [["transcribe.py", CLIP, "--format=jsonl"]],
    "audio_llm": [["ask.py", CLIP, "--temperature=1"]],
    "diffusion": [["sample.py", "--count=1", "--tolerance=0.5"], ["score.py", CLIP, "--draws=1"]],
}
# All inside F.ctc_loss. It reads the targets to see whether MIOpen could take them, and each of its two kernels
# begins with three blocking copies.
WAITS = {"ctc": {"read: cpu": 1, "copy: _ctc_loss": 3, "copy: _ctc_loss_backward": 3}}


def assert_computed_there(process):
    (facts,) = process.noted("exit")
    assert facts["products"] and not facts["float64"]
    return facts["products"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", NAMES)
def test_a_recipe_stops_resumes_and_exports_and_its_scripts_run(tmp_path, monkeypatch, recipe):
    monkeypatch.chdir(tmp_path)
    run, folder = tmp_path / "run", ROOT / "recipes" / recipe
    schedule = ["--max_steps=2", "--log_every=1", "--max_eval_batches=1", "--num_threads=1", "--num_workers=0"]
    options = [*small_options(recipe, tmp_path), *schedule, *OPTIONS[recipe].split()]
    command = [folder / "train.py", "hparams/tiny.yaml", f"--output_folder={run}", *options]
    stop = Injection(UPDATE, [1], partial(signal_group, signal.SIGTERM))
    stopped = OnPretendGpu(command, prepare=stop).finish(75)
    resumed = OnPretendGpu(command).finish(says="Resuming from step 1")

    assert [line["step"] for line in read_metrics(run, "train") if math.isfinite(line["loss"])] == [1, 2]
    assert math.isfinite(read_metrics(run, "valid")[-1]["loss"]) and math.isfinite(results(run)["test"]["loss"])
    assert (run / "export/README.md").exists()
    assert recipe != "wav2vec" or read_metrics(run, "valid")[-1]["probe_cer"] > 0
    assert ("torch.float16" if recipe == "wav2vec" else "torch.bfloat16") in assert_computed_there(resumed)

    expected = WAITS.get(recipe, {})
    micro_batches = stopped.noted("micro-batch") + resumed.noted("micro-batch")
    assert len(micro_batches) >= 4
    for waits in micro_batches:
        assert Counter(wait.partition(" at ")[0] for wait in waits) == expected, waits
    (update,) = resumed.noted("update")
    accumulation = read_metrics(run, "train")[-1]["accumulation"]
    assert len(update) == accumulation * sum(expected.values()) + 1, update  # one read decides on the step

    for script, *arguments in SCRIPTS.get(recipe, []):
        assert_computed_there(OnPretendGpu([folder / script, run / "export", *arguments, "--device=cuda"]).finish())
    if recipe == "ctc":
        loaded_model_gives_the_cpus_results(export=str(run / "export"))


@in_own_process
def loaded_model_gives_the_cpus_results(export):
    on_cpu, on_gpu = (auricle.load(export, device=device) for device in ("cpu", "cuda"))
    expected = on_cpu.embed(CLIP), on_cpu.transcribe(CLIP)
    assert not pretend_gpu.products
    assert on_gpu.embed(CLIP) == pytest.approx(expected[0], abs=1e-4) and on_gpu.transcribe(CLIP) == expected[1]
    assert pretend_gpu.products and not pretend_gpu.float64_products


@in_own_process
def test_no_encoder_of_the_audio_llm_waits():
    from transformers import LlamaConfig, LlamaForCausalLM

    from audio_llm.network.encoders import Wav2Vec, Whisper
    from audio_llm.network.model import AudioLLM

    whisper = {"d_model": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
    llama = LlamaConfig(vocab_size=8, hidden_size=16, intermediate_size=16, num_hidden_layers=1, num_attention_heads=2)
    waves = [torch.from_numpy(noise(seconds)).cuda() for seconds in (0.2, 0.3)]
    for encoder in (Whisper(whisper, 0.0), Wav2Vec(small_config("group").to_dict(), True)):
        model = AudioLLM(encoder, LlamaForCausalLM(llama), frame_stack=2, clock_seconds=1.0).cuda().train()
        pretend_gpu.waits.clear()
        logits, targets = model(model.encoder(waves), [[1, 3, 2], [1, 2]], [[1, 4, 2], [1, 5, 6, 2]])
        torch.nn.functional.cross_entropy(logits, targets).backward()
        assert not pretend_gpu.waits, pretend_gpu.waits


@in_own_process
def test_no_familys_fast_path_waits():
    for name in ("mms", "wavlm", "data2vec", "w2v-bert", "w2v-bert, rotary", "whisper"):
        with tempfile.TemporaryDirectory() as folder:
            encoder = load_encoder(save_small(name, folder))
        encoder.model.cuda().train()
        waves, lengths = torch.from_numpy(noise(0.4)).view(2, -1).cuda(), torch.tensor([3200, 2000]).cuda()
        pretend_gpu.waits.clear()
        with torch.autocast("cuda", torch.bfloat16):
            encoder(waves, lengths).float().square().sum().backward()
        assert not pretend_gpu.waits and not pretend_gpu.float64_products, (name, pretend_gpu.waits)


if __name__ == "__main__":
    run_named_test(globals())
