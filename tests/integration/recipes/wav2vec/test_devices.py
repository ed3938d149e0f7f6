"""What can be checked of the GPU path without one, and the path itself where there is one."""

import runpy

import numpy as np
import pytest
import torch
from speechbrain import Stage
from speechbrain.dataio.batch import PaddedBatch

from auricle.encoders.wav2vec_fast import count_frames
from support import WAV2VEC, noise, settings, train
from support.processes import read_metrics


def make_brain(tmp_path, *options):
    hparams = settings(
        f"--output_folder={tmp_path}", "--device=cpu", "--precision=fp32", "--dropout=0.1", *options
    ).build()
    return runpy.run_path(str(WAV2VEC / "train.py"))["Pretrain"](hparams)


def make_batch(brain, clips, seconds):
    wave, rng = noise(seconds), np.random.default_rng(0)
    masked, distractors = brain.hparams.masking(count_frames(brain.model.config, len(wave)), rng)
    return PaddedBatch([{"sig": wave, "masked": masked, "distractors": distractors}] * clips)


@pytest.mark.slow
def test_compiling_has_no_graph_break_and_stops(tmp_path, monkeypatch):
    graphs, real_compile = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch._dynamo.reset()
    monkeypatch.setattr(
        torch, "compile", lambda f, **options: real_compile(f, backend=backend, fullgraph=True, **options)
    )
    brain = make_brain(tmp_path, "--compile=True", "--layer_drop=0.3", "--num_layers=4")
    brain.modules.train()
    counts = []
    for step, (clips, seconds) in enumerate([(3, 1.1), (1, 1.5)] * 3 + [(5, 0.7), (2, 1.9), (1, 0.9), (7, 1.3)], 1):
        torch.manual_seed(step)
        brain.on_step_start(step)
        brain.compute_loss(make_batch(brain, clips, seconds), Stage.TRAIN).total.backward()
        counts.append(len(graphs))
    assert 0 < counts[5] == counts[-1]

    def count_with(clips, is_padded, is_training):
        brain.modules.train(is_training)
        with torch.set_grad_enabled(is_training):
            brain.encoder(torch.randn(clips, 9000), torch.full((clips,), 8000) if is_padded else None)
        return len(graphs)

    for_training = [count_with(clips, is_padded, True) for clips in (1, 2) for is_padded in (False, True)][-1]
    assert [count_with(clips, True, False) for clips in (1, 2)] == [for_training] * 2
    assert list(brain.model.state_dict()) == list(make_brain(tmp_path, "--num_layers=4").model.state_dict())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_trains_on_a_gpu(tmp_path, precision):
    train(tmp_path, "--device=cuda", f"--precision={precision}", "--max_steps=30").finish()
    assert 3 < read_metrics(tmp_path, "valid")[-1]["contrastive_loss"] < 5
