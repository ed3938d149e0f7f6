import json

import numpy as np
import pytest

from auricle.commands.copy import copy_recipe
from stored_runs.record import CURVES, loss_curve
from support import NAMES, ROOT, SAMPLES, piano_piece, small_cnn, start
from support.small_encoders import save_small
from support.small_runs import small_options


@pytest.mark.slow
@pytest.mark.parametrize("recipe", NAMES)
def test_a_renamed_copy_outside_the_checkout_follows_the_recorded_curve(tmp_path, recipe):
    copy_recipe(recipe, tmp_path / "my recipes/mine", "mine")
    assert {path.name for path in tmp_path.glob("*/mine/*") if path.suffix not in (".py", ".md")} == {"mine", "hparams"}
    curve = loss_curve(recipe, tmp_path / "my recipes/mine/train.py", tmp_path)
    assert curve == pytest.approx(json.loads(CURVES.read_text())[recipe], rel=5e-3)
    page = (tmp_path / "run/report.html").read_text()
    shown = ("Codebook use", "Worst transcripts", "weakest first", "Answers (valid)", "image/png", "Before and after")
    assert (*shown, "masked_share", "accuracy")[NAMES.index(recipe)] in page and "Finished" in page


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    """Stand-ins for the models that some YAMLs start from."""
    folder = tmp_path_factory.mktemp("sources")
    for recipe in ("wav2vec", "diffusion"):
        start(ROOT / "recipes" / recipe, folder / recipe, *small_options(recipe, folder), "--max_steps=0").finish()
    piano_piece(folder / "piano/a.wav", [(0.1, 0.3, 60, 64)], seconds=0.5)
    small_cnn(folder)
    (folder / "corpora").mkdir()
    for name in ("LibriSpeech", "clotho", "gtzan"):
        (folder / "corpora" / name).symlink_to(SAMPLES / "valid")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "yaml",
    [
        f"{path.parts[-3]}/{path.stem}"
        for path in sorted(ROOT.glob("recipes/*/hparams/*"))
        if path.stem not in ("tiny", "smoke")
    ],
)
def test_every_shipped_yaml_takes_a_step_at_its_own_model_size(tmp_path, sources, yaml):
    """The tiny ones are trained above. Only batches and clips are made smaller here."""
    recipe, name = yaml.split("/")
    by_count = ["--batch_size=1", "--micro_batch_size=1"]
    options = {
        "wav2vec": ["--update_seconds=0.5", "--crop_seconds=0.5", "--probe_folder=null"],
        "bestrq": ["--update_seconds=0.5", "--crop_seconds=0.5", "--probe_folder=null"],
        "hubert": ["--update_seconds=0.5", "--crop_seconds=0.5", "--min_duration=0.1", "--probe_folder=null"],
        "ctc": ["--update_seconds=1", "--max_duration=1.5", f"--init_from={sources}/wav2vec"],
        "classifier": [*by_count, "--label_column=voice"],
        "audio_llm": ["--update_seconds=1", "--max_duration=1.5"],
        "diffusion": by_count,
        "rewrite": [f"--model={sources}/model", f"--data_folder={sources}/data", "--min_agreement=0"],
    }[recipe] + {
        "wav2vec/continue": [f"--init_from={sources}/wav2vec"],
        "bestrq/small": ["--micro_batch_seconds=1"],
        "bestrq/continue": [f"--init_from={sources}/wav2vec"],
        "hubert/small": [f"--teacher={tmp_path}/conformer", "--micro_batch_seconds=1", "--speech_only=False"],
        "ctc/small": ["--init_from=null", "--micro_batch_seconds=2"],
        "ctc/best": [f"--init_from={tmp_path}/conformer", "--lm=null"],
        "ctc/laptop": ["--init_from=openai/whisper-tiny"],
        "classifier/embedder": [
            f"--embedder={ROOT}/tests/stored_runs/released/format-1/classifier/run",
            f"--embedding_folder={tmp_path}",
        ],
        "classifier/wav2vec": [f"--init_from={sources}/wav2vec"],
        "audio_llm/multitask": [f"--data_folder={sources}/corpora"],
        "audio_llm/piano": [f"--data_folder={sources}/piano", "--piano_seconds=0.5"],
        "audio_llm/speech": [f"--encoder_source={tmp_path}/conformer"],
        "audio_llm/translation": [
            f"--encoder_source={tmp_path}/conformer",
            "--answer_column=text",
            "--update_seconds=8",
        ],
        "audio_llm/tiny_piano": [f"--data_folder={sources}/piano"],
        "diffusion/second_order": [f"--init_from={sources}/diffusion"],
        "diffusion/cifar10": [f"--data_folder={tmp_path}/cifar"],
        "diffusion/imagenet32": [f"--data_folder={tmp_path}/imagenet"],
    }.get(yaml, [])
    save_small("w2v-bert", tmp_path / "conformer", num_hidden_layers=15)
    (tmp_path / "cifar").mkdir()
    (tmp_path / "cifar/data_batch_1.bin").write_bytes(bytes(n % 251 for n in range(2 * 3073)))
    (tmp_path / "imagenet").mkdir()  # at 8 x 8, which makes a step of that wide network quick
    np.savez(tmp_path / "imagenet/train_data_batch_1.npz", data=np.uint8([range(192)] * 2), labels=[1, 2])
    check = ["--mode=check", "--check_micro_batches=1", "--valid_share=0", "--test_share=0"]
    data = f"--data_folder={SAMPLES}/valid"
    start(ROOT / "recipes" / recipe, tmp_path / "run", data, *check, *options, yaml=f"hparams/{name}.yaml").finish()
    facts = json.loads((tmp_path / "run/check.json").read_text())
    assert facts["seconds_per_update"] > 0 and not any("not finite" in warning for warning in facts["warnings"])
