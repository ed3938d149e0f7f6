"""speech.yaml on a small random encoder."""

import json

import pytest

import auricle
from support import SAMPLES, results, rows, write_table
from support.processes import largest_difference, read_metrics
from support.small_encoders import save_small

pytestmark = pytest.mark.slow
CLIPS = {SAMPLES / "valid" / row["file_name"]: row["text"] for row in rows(SAMPLES / "valid/metadata.csv")}
SMALL = {"encoder_outputs": [1, 2], "listener_blocks": 1, "listener_width": 16, "listener_components": 24}
SMALL |= {"hidden_size": 16, "num_layers": 1, "num_heads": 2, "max_answer_tokens": 100, "beam_size": 2}
SMALL |= {"max_steps": 4, "checkpoint_every": 2, "train_sample_size": 0, "micro_batch_seconds": 8, "update_seconds": 8}
MACHINE = {"num_threads": 1, "num_workers": 0, "precision": "fp32", "device": "cpu"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listener")
    lines = list(CLIPS.items())
    for split, own in (("train", lines[:8]), ("valid", lines[8:9]), ("test", lines[9:11])):
        write_table(folder / f"{split}.csv", [("wav", "text"), *own])
    save_small("w2v-bert", folder / "encoder", num_hidden_layers=3)
    return folder


def train(recipe, yaml, folder, name, **options):
    tables = {f"{split}_csv": folder / f"{split}.csv" for split in ("train", "valid", "test")}
    return auricle.train(
        recipe, f"hparams/{yaml}.yaml", output_folder=folder / name, **tables | MACHINE | options
    ).folder


def train_llm(folder, name, **options):
    return train("audio_llm", "speech", folder, name, encoder_source=folder / "encoder", **SMALL | options)


@pytest.fixture(scope="module")
def run(folder):
    return train_llm(folder, "run", frames_precision="same")


def test_the_export_gives_the_answers_that_were_scored(run):
    assert read_metrics(run, "valid")[-1]["ctc_loss"] > 0 and results(run)["test"]["unfinished_share"] == 0
    scored = [json.loads(line) for line in (run / "answers_test.jsonl").read_text().splitlines()]
    paths = {text: path for path, text in CLIPS.items()}
    model = auricle.load(run)
    for each in scored:
        assert model.ask(paths[each["references"][0]], each["question"]).text == " ".join(each["answer"].split()) != ""


def test_it_learns_from_the_frames_that_the_ctc_recipe_stored(folder, run):
    head = {"encoder_layers": 2, "head_layers": [1, 2], "head_width": 48, "lm": None, "whole_minutes": 0}
    shared = {"frames_precision": "same", "frames_folder": folder / "frames", "init_from": folder / "encoder"}
    train("ctc", "best", folder, "ctc", max_steps=1, **head, **shared)
    (vectors,) = folder.glob("frames/*/vectors.f16")
    stored = vectors.read_bytes()
    again = train_llm(folder, "again", frames_precision="same", cache_folder=folder / "frames")
    assert list(folder.glob("frames/*/vectors.f16")) == [vectors] and vectors.read_bytes() == stored
    assert largest_difference(run, again) == 0
