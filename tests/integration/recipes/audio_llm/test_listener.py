"""speech.yaml and translation.yaml on a small random encoder."""

import json
import shutil

import pytest

import auricle
from audio_llm.translation import as_read
from support import AUDIO_LLM, CTC, SAMPLES, results, rows, write_table
from support.processes import Started, largest_difference, read_metrics
from support.small_encoders import save_small

pytestmark = pytest.mark.slow
CLIPS = {SAMPLES / "valid" / row["file_name"]: row["text"] for row in rows(SAMPLES / "valid/metadata.csv")}
SMALL = {"encoder_outputs": [1, 2], "listener_blocks": 1, "listener_width": 16, "listener_components": 24}
SMALL |= {"hidden_size": 16, "num_layers": 1, "num_heads": 2, "max_answer_tokens": 100, "beam_size": 2}
SMALL |= {"max_steps": 4, "checkpoint_every": 2, "train_sample_size": 0, "micro_batch_seconds": 8, "update_seconds": 8}
MACHINE = {"num_threads": 1, "num_workers": 0, "precision": "fp32", "device": "cpu"}
TRANSLATING = SMALL | MACHINE | {"micro_batch_seconds": 24, "update_seconds": 24, "frames_precision": "same"}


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


@pytest.fixture(scope="module")
def recogniser(folder):
    head = {"encoder_layers": 2, "head_layers": [1, 2], "head_width": 48, "lm": None, "whole_minutes": 0}
    shared = {"frames_precision": "same", "frames_folder": folder / "frames", "init_from": folder / "encoder"}
    return train("ctc", "best", folder, "ctc", max_steps=1, head_blank_bias=0, **head, **shared)


def test_it_learns_from_the_frames_that_the_ctc_recipe_stored(folder, run, recogniser):
    (vectors,) = folder.glob("frames/*/vectors.f16")
    stored = vectors.read_bytes()
    again = train_llm(folder, "again", frames_precision="same", cache_folder=folder / "frames")
    assert list(folder.glob("frames/*/vectors.f16")) == [vectors] and vectors.read_bytes() == stored
    assert largest_difference(run, again) == 0


def test_rescoring_changes_the_text_only_by_its_weight_and_the_command_agrees(run, recogniser):
    paths = list(CLIPS)[:5]
    model = auricle.load(recogniser, device="cpu", precision="fp32")
    plain = model.transcribe(paths, beam_size=50)
    model.rescore_with(auricle.load(run), 0)
    assert model.transcribe(paths) == plain
    model.rescore_with(auricle.load(run), 100)
    rescored = zip(paths, plain, model.transcribe(paths), strict=True)
    path, text = next((path, after.text) for path, before, after in rescored if after.text != before.text)
    assert model.align(path, CLIPS[path]).words
    options = [f"--rescore={run}", "--rescore_weight=100", "--precision=fp32", "--device=cpu"]
    Started([CTC / "transcribe.py", recogniser, path, *options]).finish(says=text)


def test_the_experiment_scores_each_weight(folder, run, recogniser):
    command = [AUDIO_LLM / "experiments/rescoring.py", recogniser, run, folder / "valid.csv", "--weights", "0", "0.5"]
    Started([*command, f"--frames_folder={folder / 'int8'}"]).finish(says="| 0.5 | ")


def test_a_model_of_other_frames_does_not_rescore(folder, recogniser):
    model = auricle.load(recogniser)
    with pytest.raises(auricle.InputError, match="but not rescore"):
        model.rescore_with(model)
    other = train_llm(folder, "other", encoder_outputs=[2], max_steps=1, max_answer_tokens=100)
    with pytest.raises(auricle.InputError, match="learnt from other frames"):
        model.rescore_with(auricle.load(other))


@pytest.fixture(scope="module")
def translator(folder):
    (data := folder / "translated").mkdir()
    splits = ["train"] * 8 + ["valid"] + ["test"] * 2
    lines = [(path, text, text[::-1], split) for (path, text), split in zip(CLIPS.items(), splits, strict=False)]
    write_table(data / "metadata.csv", [("wav", "text", "translation", "split"), *lines])
    given = {"data_folder": data, "encoder_source": folder / "encoder", "output_folder": folder / "translator"}
    return auricle.train("audio_llm", "hparams/translation.yaml", **given, **TRANSLATING).folder


def test_translations_come_from_the_audio_and_the_training_sentences_alone(translator):
    pairs = json.loads((translator / "export/translations.json").read_text())["pairs"]
    assert sorted(answer for _, answer in pairs) == sorted(text[::-1] for text in list(CLIPS.values())[:8])
    scored = map(json.loads, (translator / "answers_test.jsonl").read_text().splitlines())
    answers = {each["references"][0][::-1]: each["answer"] for each in scored if each["task"] == "translation"}
    model = auricle.load(translator)
    assert answers == {text: model.ask(path, "translate").text for path, text in list(CLIPS.items())[9:11]}
    assert {"translation/nearest_chrf", "translation/written_chrf"} < results(translator)["test"].keys()


def test_only_a_translator_that_beat_copying_fills_a_tier(run, translator, recogniser):
    with pytest.raises(auricle.InputError, match="cannot translate"):
        auricle.load(run).text_translator()
    export = shutil.copytree(translator / "export", translator / "copy")
    memory = json.loads((export / "translations.json").read_text())
    assert memory["validation"]["chrf"] == results(translator)["valid"]["translation/chrf"]
    (export / "translations.json").write_text(json.dumps(memory | {"validation": {"chrf": 0.3, "nearest_chrf": 0.3}}))
    with pytest.raises(auricle.InputError, match="no better than copying"):
        auricle.load(export).text_translator()
    heard = auricle.load(recogniser).transcribe(next(iter(CLIPS))).text
    memory["pairs"] = [[as_read(heard), "a known sentence"]]
    (export / "translations.json").write_text(json.dumps(memory | {"validation": {"chrf": 0.4, "nearest_chrf": 0.3}}))
    command = [CTC / "transcribe.py", recogniser, next(iter(CLIPS)), f"--translate={export}", "--format=eaf"]
    Started(command).finish(says="a known sentence")


def test_an_evaluation_on_other_data_keeps_the_training_sentences(folder, translator):
    (data := folder / "unheard").mkdir()
    write_table(data / "metadata.csv", [("wav", "text", "translation"), (list(CLIPS)[11], "a", "b")])
    given = {"data_folder": data, "encoder_source": folder / "encoder", "output_folder": translator}
    auricle.train("audio_llm", "hparams/translation.yaml", mode="evaluate", **given, **TRANSLATING)
    (scores,) = translator.glob("evaluations/*/results.json")
    assert "translation/nearest_chrf" in scores.read_text()
