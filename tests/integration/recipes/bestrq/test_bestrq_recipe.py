import re

import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from transformers import AutoFeatureExtractor, Wav2Vec2BertModel

import auricle
from support import AUDIO_LLM, BESTRQ, CLASSIFIER, CTC, SAMPLES, noise, rows, start, write_audio
from support.processes import largest_difference, last_weights, read_metrics
from support.small_encoders import save_small
from support.small_runs import small_options

PROBE = ["--probe_folder=auto", "--probe_every=2", "--probe_steps=5", "--probe_minutes=0.2"]


def pretrain(run, *options, **how):
    return start(BESTRQ, run, *small_options("bestrq", run), "--max_steps=4", *options, **how)


def verdict(run):
    return " ".join(re.search(r"<strong>(.*?)</strong>\s*<p>(.*?)</p>", (run / "report.html").read_text()).groups())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("bestrq")
    pretrain(run, "--frame_stack=4").finish()
    return run


@pytest.mark.parametrize("samples", [16000, 16160, 16320, 16480])
def test_the_export_is_a_wav2vec2_bert_model_with_our_outputs(run, samples):
    model, report = Wav2Vec2BertModel.from_pretrained(run / "export", output_loading_info=True)
    assert not any(report.values())
    wave = noise(samples / 16000)
    extract = AutoFeatureExtractor.from_pretrained(run / "export")
    with torch.no_grad():
        expected = model(**extract(wave, sampling_rate=16000, return_tensors="pt")).last_hidden_state[0]
    ours = auricle.load(run).embed(wave, sample_rate=16000)
    np.testing.assert_allclose(ours[: len(expected)], expected, atol=1e-4)
    assert len(ours) - len(expected) in (0, 1)  # at a stride of 4, the extractor's default padding may cut the last


@pytest.mark.slow
def test_the_export_feeds_the_other_recipes(run, tmp_path):
    export, short = run / "export", ["--max_steps=1", "--max_eval_batches=1", f"--data_folder={SAMPLES / 'valid'}"]
    start(CTC, tmp_path / "ctc", *short, f"--init_from={export}", "--lr=0", yaml="hparams/small.yaml").finish()
    tuned = load_file(tmp_path / "ctc/export/model.safetensors")
    for name, weight in load_file(export / "model.safetensors").items():
        assert torch.equal(tuned[f"wav2vec2_bert.{name}"], weight)
    sizes = ["--label_column=voice", "--window_seconds=1", "--batch_size=2", "--micro_batch_size=2"]
    start(CLASSIFIER, tmp_path / "sounds", *short, *sizes, f"--init_from={run}", yaml="hparams/wav2vec.yaml").finish()
    encoder = ["--encoder=wav2vec", f"--encoder_source={export}"]
    start(AUDIO_LLM, tmp_path / "llm", *small_options("audio_llm", tmp_path), *short, *encoder).finish()


@pytest.mark.slow
def test_the_verdict_is_the_probes_against_the_untrained_model_or_else_unmeasured(run, tmp_path):
    assert re.match("Unmeasured .*--probe_folder", verdict(run))
    pretrain(tmp_path, "--frame_stack=4", *PROBE, f"--probe_folder={SAMPLES}/train").finish()
    probed = read_metrics(tmp_path, "valid")
    assert [line["step"] for line in probed] == [0, 2, 4]
    assert {line["probe_cer_at_start"] for line in probed} == {probed[0]["probe_cer"]}
    assert f"{probed[-1]['probe_cer']:.3f}, against {probed[0]['probe_cer']:.3f} for the same model" in verdict(
        tmp_path
    )
    assert largest_difference(tmp_path, run) == 0


def test_the_probe_leaves_the_runs_test_clips_alone(tmp_path):
    data = tmp_path / "data"
    for number in range(10):
        write_audio(data / f"{number}.wav").with_suffix(".txt").write_text("ab")
    pretrain(tmp_path / "run", *PROBE, f"--data_folder={data}", "--test_share=0.3", "--max_steps=0").finish()
    used = re.search(r"trains on (\d+) clips and is scored on (\d+)", (tmp_path / "run/train_log.txt").read_text())
    assert sum(map(int, used.groups())) + len(rows(tmp_path / "run/manifests/test.csv")) == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", ["wav2vec2", "hubert", "wavlm", "data2vec", "w2v-bert", "whisper", "w2v-bert, relative"]
)
def test_every_family_is_adapted_under_a_new_head(tmp_path, family):
    source, run = save_small(family, tmp_path / "source"), tmp_path / "run"
    options = [f"--init_from={source}", "--max_steps=2", "--head_only_steps=1", "--update_seconds=2", "--lr=0.01"]
    options += ["--crop_seconds=1", "--warmup_share=0", "--checkpoint_every=1", "--log_every=1"]
    pretrain(run, *options, yaml="hparams/continue.yaml").finish()
    assert read_metrics(run, "train")[0]["loss"] == pytest.approx(np.log(64), abs=0.5)
    before, after = (auricle.load(folder).embed(noise(1), sample_rate=16000) for folder in (source, run))
    assert 0 < np.abs(after - before).max() < 0.5
    shielded = torch.load(min(run.glob("save/CKPT+*1+*/model.ckpt")))
    published = load_file(f"{source}/model.safetensors")
    assert all(
        torch.equal(weight, published.get(name, published.get(f"model.{name}"))) for name, weight in shielded.items()
    )
    assert any(name.startswith("head.quantiser") for name in last_weights(run))


def test_silence_stops_the_run_as_a_collapse(tmp_path):
    for number in range(4):
        soundfile.write(tmp_path / f"{number}.wav", np.zeros(16000), 16000)
    options = [f"--data_folder={tmp_path}", "--log_every=1", "--collapse_patience=2"]
    assert "diversity_weight" not in pretrain(tmp_path / "run", *options).finish(3, "not silence").output
