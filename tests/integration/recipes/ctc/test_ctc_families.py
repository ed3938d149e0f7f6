"""Fine-tuning from each family, and what `train_only` trains, saves and exports."""

import json
import shutil

import numpy as np
import onnxruntime
import peft
import pytest
import torch
import transformers
import yaml
from huggingface_hub import ModelCard
from safetensors.torch import load_file

import auricle
from audio_llm.network.build import load_export
from auricle.encoders import load_encoder
from faults.training import UPDATE
from support import AUDIO_LLM, CLASSIFIER, CTC, SAMPLES, WAV2VEC, results, start, train
from support.processes import Injection, Started, checkpoints, die, largest_difference
from support.small_encoders import save_small
from support.small_runs import small_options

CLIPS = sorted(SAMPLES.glob("test/*.opus"))[:3]
# Even counts of spectra: after an odd one, transformers' pipeline also spells out Wav2Vec2-BERT's padding.
WAVES = [auricle.read_audio(path, 16000)[: 320 * frames - 80] for frames, path in zip((60, 56, 47), CLIPS, strict=True)]


def finetune(run, source, *options, **how):
    schedule = ["--encoder_layers=null", "--max_steps=3", "--head_only_steps=1", "--checkpoint_every=1"]
    schedule += ["--lr=0.01", "--encoder_lr_share=0.5", "--encoder_warmup_steps=0", "--max_eval_batches=1"]
    return train(run, f"--init_from={source}", *schedule, *options, recipe=CTC, yaml="hparams/laptop.yaml", **how)


@torch.no_grad()
def our_logits(source, **options):
    encoder = auricle.load(source, device="cpu", **options).encoder
    return encoder.model.eval().lm_head(encoder(torch.from_numpy(encoder.prepare(WAVES[0]))[None]))


@torch.no_grad()
def their_logits(model, export):
    extractor = transformers.AutoFeatureExtractor.from_pretrained(export)
    return model.eval()(**extractor(WAVES[0], sampling_rate=16000, return_tensors="pt")).logits


def saved(run):
    return torch.load(checkpoints(run)[-1] / "model.ckpt")


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", ["hubert", "wavlm large", "data2vec", "w2v-bert", "w2v-bert, add_adapter", "whisper"]
)
def test_a_family_is_tuned_and_its_export_opens(tmp_path, family):
    source, export = save_small(family, tmp_path / "source", mask_time_prob=0.0), tmp_path / "run/export"
    as_onnx = family in ("wavlm large", "w2v-bert", "whisper")
    finetune(tmp_path / "run", source, f"--export_onnx={as_onnx}", "--time_mask_prob=0.3", "--lr=1e-5").finish()
    shutil.rmtree(source)
    assert np.isfinite(results(tmp_path / "run")["test"]["loss"])

    together = [each.text for each in auricle.load(export, device="cpu").transcribe(WAVES, 16000)]
    assert all(together)  # at so low a rate it has not learnt to say nothing yet
    if family == "whisper":
        assert "does not open in transformers" in (export / "README.md").read_text()
        assert together == [auricle.load(export, device="cpu").transcribe(wave, 16000).text for wave in WAVES]
    else:
        recognise = transformers.pipeline("automatic-speech-recognition", model=str(export), device="cpu")
        assert together == [" ".join(recognise(wave)["text"].split()) for wave in WAVES]
        torch.testing.assert_close(our_logits(export), their_logits(recognise.model, export), atol=1e-4, rtol=0)
    if as_onnx:
        (logits,) = onnxruntime.InferenceSession(export / "model.onnx").run(None, {"waveform": WAVES[0][None]})
        np.testing.assert_allclose(logits, our_logits(export), atol=2e-3)


@pytest.mark.slow
def test_a_head_alone_is_all_that_checkpoints_hold_and_it_resumes_without_its_source(tmp_path):
    source, options = save_small("hubert", tmp_path / "source"), ["--train_only=head"]
    before = load_file(f"{source}/model.safetensors")
    finetune(tmp_path / "whole", source, *options).finish()
    finetune(tmp_path / "run", source, *options, prepare=Injection(UPDATE, [3], die)).killed()
    shutil.rmtree(source)
    finetune(tmp_path / "run", source, *options).finish(says="Resuming from step 2")

    assert largest_difference(tmp_path / "whole", tmp_path / "run") == 0
    assert set(saved(tmp_path / "run")) == {
        "lm_head.weight",
        "lm_head.bias",
        "hubert.masked_spec_embed",
        "frozen_digest",
    }
    assert yaml.safe_load((checkpoints(tmp_path / "run")[-1] / "CKPT.yaml").read_text())["frozen_weights_from"] == [
        source
    ]
    after = load_file(tmp_path / "run/export/model.safetensors")
    assert all(torch.equal(after[f"hubert.{name}"], weight) for name, weight in before.items())

    shutil.rmtree(tmp_path / "run/sources")
    save_small("hubert", source, initializer_range=0.1)
    finetune(tmp_path / "run", source, *options, "--mode=export").finish(2, f"frozen weights that {source} gives now")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["mms", "xls-r"])
def test_adapters_are_found_by_load_adapter_and_target_lang(tmp_path, family):
    source, export = save_small(family, tmp_path / "source"), tmp_path / "run/export"
    finetune(tmp_path / "run", source, "--train_only=adapters", "--target_lang=mdw").finish()
    trained = set(saved(tmp_path / "run")) - {"frozen_digest", "wav2vec2.masked_spec_embed"}
    assert trained == set(load_file(export / "adapter.mdw.safetensors")) and len(trained) == 2 * 6 + 2

    model = transformers.Wav2Vec2ForCTC.from_pretrained(export)
    assert trained == set(model._get_adapters())
    for weight in model._get_adapters().values():
        assert weight.abs().max() > 0
        torch.nn.init.zeros_(weight)
    model.load_adapter("mdw")
    torch.testing.assert_close(our_logits(export), their_logits(model, export), atol=1e-4, rtol=0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(export, target_lang="mdw")
    assert (
        tokenizer.decode(our_logits(export).argmax(-1)[0]).split()
        == auricle.load(export).transcribe(WAVES[0], 16000).text.split()
    )


@pytest.mark.slow
def test_one_of_several_languages_is_used_and_tuned_further(tmp_path):
    first, second = tmp_path / "first/export", tmp_path / "second/export"
    finetune(first.parent, save_small("mms", tmp_path / "source"), "--train_only=adapters").finish()
    finetune(
        second.parent, first, "--train_only=adapters", "--target_lang=two", "--word_spaces=False", "--keep_head=False"
    ).finish()
    several = shutil.copytree(first, tmp_path / "several")
    shutil.copy(second / "adapter.two.safetensors", several)
    vocabularies = [json.loads((export / "vocab.json").read_text()) for export in (first, second)]
    (several / "vocab.json").write_text(json.dumps(vocabularies[0] | vocabularies[1]))

    assert our_logits(several).shape != our_logits(second).shape
    assert torch.equal(our_logits(several), our_logits(first))
    assert torch.equal(our_logits(several, target_lang="two"), our_logits(second))
    Started([CTC / "transcribe.py", several, CLIPS[0], "--target_lang=fra"]).finish(2, "such as und, two")
    options = ["--train_only=adapters", "--target_lang=two", "--word_spaces=False", "--max_steps=0"]
    finetune(tmp_path / "third", several, *options).finish(says="Keeping the CTC head")
    assert torch.equal(our_logits(tmp_path / "third"), our_logits(second))
    finetune(tmp_path / "lora", several, *options, "--train_only=lora").finish()
    torch.testing.assert_close(our_logits(tmp_path / "lora"), our_logits(second))


@pytest.mark.slow
@pytest.mark.parametrize("family", ["wavlm large", "w2v-bert", "whisper"])
def test_lora_exports_a_small_adapter_and_on_request_the_merged_model(tmp_path, family):
    source, run = save_small(family, tmp_path / "source"), tmp_path / "run"
    options = ["--train_only=lora", "--lora_rank=2", "--encoder_layers=1"]
    finetune(run, source, *options).finish()
    assert all(any(part in name for part in ("lora_", "lm_head", "digest", "masked_")) for name in saved(run))
    assert all(weight.abs().max() > 0 for weight in load_file(run / "export/adapter_model.safetensors").values())
    assert not (run / "export/model.safetensors").exists()
    small, logits = shutil.copytree(run / "export", tmp_path / "elsewhere/small"), our_logits(run)
    assert torch.equal(our_logits(small), logits)
    if family != "whisper":
        config = transformers.AutoConfig.from_pretrained(small)
        base = transformers.AutoModelForCTC.from_pretrained(source, config=config, ignore_mismatched_sizes=True)
        torch.testing.assert_close(
            their_logits(peft.PeftModel.from_pretrained(base, small), small), logits, atol=1e-4, rtol=0
        )

    save_small(
        family, source, activation_dropout=0.1, **{"init_std" if family == "whisper" else "initializer_range": 0.1}
    )
    with pytest.raises(auricle.InputError, match="weights have changed"):
        auricle.load(small)
    assert torch.equal(our_logits(run), logits)  # from the run's own copy
    finetune(tmp_path / "scored", run, "--mode=evaluate").finish()
    assert results(tmp_path / "scored")["test"]["loss"] > 0
    bare = load_encoder(str(run))
    assert bare.model is bare.body

    finetune(run, source, *options, "--merge_lora").finish()  # a finished run exports again
    assert (run / "export/adapter/adapter_config.json").exists() and not (run / "export/adapter_config.json").exists()
    torch.testing.assert_close(
        our_logits(shutil.copytree(run / "export", tmp_path / "merged")), logits, atol=1e-4, rtol=0
    )


@pytest.mark.slow
def test_the_card_has_the_hubs_header_and_carries_the_licence_on(tmp_path):
    source = save_small("mms", tmp_path / "source")
    card = "\ufeff---\r\nlicense: cc-by-nc-4.0\r\nbase_model: facebook/mms-1b\r\n---\r\nText"
    (tmp_path / "source/README.md").write_bytes(card.encode())
    finetune(tmp_path / "first", source).finish()
    finetune(tmp_path / "run", tmp_path / "first", "--target_lang=no").finish()
    card, scores = ModelCard.load(tmp_path / "run/export/README.md"), results(tmp_path / "run")["test"]
    assert (card.data.language, card.data.license, card.data.base_model) == ("no", "cc-by-nc-4.0", "facebook/mms-1b")
    assert {each.metric_type: each.metric_value for each in card.data.eval_results} == {
        name: round(scores[name], 4) for name in ("wer_whole", "cer_whole", "wer", "cer")
    }
    clips = json.loads((tmp_path / "run/manifests/summary.json").read_text())["kept"]["train"]["clips"]
    assert "no commercial use" in card.text and f"| train | {clips} | 0.0" in card.text
    assert "train.py hparams/laptop.yaml --data_folder=valid" in card.text and "--target_lang=no" in card.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--train_only=adapters", "use train_only=lora"),
        ("--freeze_convolutions=False --train_only=head", "leaves the convolutions frozen"),
        ("--merge_lora=True", "merge_lora needs"),
        ("--encoder_layers=3", "has 2 layers"),
        ("--target_lang=../x", "must be a code"),
        ("--normalise=True", "Set normalise to auto"),
    ],
)
def test_what_a_family_cannot_do_is_refused_before_training(tmp_path, option, message):
    finetune(tmp_path / "run", save_small("whisper", tmp_path / "source"), *option.split()).finish(2, message)


def test_the_probe_and_feature_extraction_take_any_family(tmp_path):
    source = save_small("w2v-bert", tmp_path / "source")
    probe = Started([WAV2VEC / "probe.py", source, SAMPLES / "valid", "--layers", 0, 2, "--steps=2", "--minutes=0.1"])
    assert probe.finish(says="layer 2: CER ").output.count("CER") == 2
    Started([WAV2VEC / "extract_features.py", source, CLIPS[0], f"--output_folder={tmp_path}"]).finish()
    np.testing.assert_allclose(np.load(next(tmp_path.glob("*.npy"))), auricle.load(source).embed(CLIPS[0]), atol=1e-5)


@pytest.mark.slow
def test_the_encoder_learns_at_its_share_of_the_rate(tmp_path):
    """Adam's first update moves each weight by the rate."""
    source = save_small("whisper", tmp_path / "source")
    constant = ["--head_only_steps=0", "--weight_decay=0", "--warmup_share=0", "--final_lr_share=1", "--valid_every=0"]
    finetune(tmp_path / "before", source, *constant, "--max_steps=0").finish()
    finetune(tmp_path / "after", source, *constant, "--max_steps=1", "--encoder_warmup_steps=5").finish()
    before, after = saved(tmp_path / "before"), saved(tmp_path / "after")
    moved = {name: float((after[name] - before[name]).abs().max()) for name in after}
    assert moved["lm_head.spell.weight"] == pytest.approx(0.01, rel=0.01) and moved["encoder.conv1.weight"] == 0
    assert moved["encoder.layers.0.fc1.weight"] == pytest.approx(0.01 * 0.5 / 5, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "typed", "bias"), [("hubert", "auto", 5), ("whisper", 3, 3)])
def test_a_new_head_leans_to_the_blank_by_its_bias(tmp_path, family, typed, bias):
    source = save_small(family, tmp_path / "source")
    for each in (0, typed):
        finetune(tmp_path / str(each), source, "--max_steps=0", f"--head_blank_bias={each}").finish()
    raised = our_logits(tmp_path / str(typed)) - our_logits(tmp_path / "0")
    expected = torch.zeros_like(raised)
    expected[..., json.loads((tmp_path / "0/export/config.json").read_text())["pad_token_id"]] = bias
    torch.testing.assert_close(raised, expected, atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["w2v-bert, 25 Hz", "whisper"])
def test_the_classifier_and_the_audio_llm_take_any_family(tmp_path, family):
    source = save_small(family, tmp_path / "source")
    short = [f"--init_from={source}", "--max_steps=1", "--max_eval_batches=1"]
    sizes = ["--batch_size=2", "--micro_batch_size=2", "--label_column=voice", "--window_seconds=1"]
    data = f"--data_folder={SAMPLES / 'valid'}"
    start(CLASSIFIER, tmp_path / "classifier", data, *short, *sizes, yaml="hparams/wav2vec.yaml").finish()
    pooled = auricle.load(tmp_path / "classifier").embed(WAVES[0][:16000], 16000)
    assert pooled.shape == (1, 32) and np.isfinite(pooled).all()

    start(
        AUDIO_LLM, tmp_path / "llm", *small_options("audio_llm", tmp_path), *short, "--whisper_window_seconds=0"
    ).finish()
    wave = np.pad(WAVES[0], (0, 400))  # the audio LLM's Whisper reflects a clip's end
    frames = load_export(str(tmp_path / "llm"))[0].encoder.eval()([torch.from_numpy(wave)])[0].detach().numpy()
    np.testing.assert_allclose(frames, auricle.load(source).embed(wave, 16000), atol=1e-4)


@pytest.mark.slow
def test_a_warm_start_leaves_alone_what_checkpoints_leave_out(tmp_path):
    source = save_small("hubert", tmp_path / "source")
    finetune(tmp_path / "tuned", source).finish()
    finetune(tmp_path / "run", source, "--train_only=head", f"--warm_start={tmp_path}/tuned", "--max_steps=0").finish()
    tuned, found = (load_file(tmp_path / name / "export/model.safetensors") for name in ("tuned", "run"))
    assert torch.equal(found["lm_head.weight"], tuned["lm_head.weight"])
    assert all(
        torch.equal(found[f"hubert.{name}"], each)
        for name, each in load_file(f"{source}/model.safetensors").items()
        if "masked" not in name
    )
