import itertools
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from praatio import textgrid
from pympi import Eaf
from safetensors.torch import load_file, save_file
from speechbrain.utils.edit_distance import accumulatable_wer_stats
from transformers import Wav2Vec2ForCTC, pipeline

import auricle
from auricle import read_audio
from auricle.inference import Search, Strict, TimedWord, Transcript
from auricle.text import error_rates, write_ngram_model
from ctc.formats import format_transcript
from support import CTC, ROOT, SAMPLES, results, rows, settings, train, write_audio, write_table
from support.processes import Started, last_weights, read_metrics

PUBLISHED = "facebook/wav2vec2-base-960h"


def finetune(run, *options, **how):
    return train(run, *options, recipe=CTC, **how)


def transcribe(model, *arguments, status=0):
    output = Started([CTC / "transcribe.py", model, *arguments, "--format=jsonl", "--device=cpu"]).finish(status).output
    return [json.loads(line[line.index('{"file"') :]) for line in output.splitlines() if '{"file"' in line]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A model that has learnt six clips by heart."""
    folder = tmp_path_factory.mktemp("ctc")
    lines = (SAMPLES / "valid/metadata.csv").read_text().splitlines()
    (table := folder / "six.csv").write_text("\n".join(lines[:7]))
    shutil.copytree(SAMPLES / "valid", folder / "copies")  # which only their sound could give away
    tables = [f"--{split}_csv={table}" for split in ("valid", "test")]
    tables += [f"--train_csv={shutil.copy(table, folder / 'copies')}", "--match_held_out=path"]
    plain = ["--dropout=0", "--speeds=[1]", "--time_mask_prob=0", "--channel_mask_prob=0", "--conv_channels=16"]
    finetune(folder / "run", *tables, *plain, "--max_steps=250", "--valid_every=50", "--length_buckets=1").finish()
    return folder / "run"


def test_it_learns_and_tests_the_best_checkpoint(run):
    best = min(read_metrics(run, "valid"), key=lambda line: (line["cer"], line["loss"]))
    assert (results(run)["step"], results(run)["test"]["wer"]) == (best["step"], best["wer"])
    assert best["cer"] < 0.1 and 0 < best["blank_share"] < 1
    assert (run / "alignment_test.txt").read_text().count("REF:") == 6


def test_transcripts_equal_the_pipelines_in_any_batch(run):
    paths = sorted(SAMPLES.glob("valid/*.opus"))[:10]
    recognise = pipeline("automatic-speech-recognition", model=str(run / "export"), device="cpu")
    expected = [" ".join(recognise(read_audio(path, 16000))["text"].split()) for path in paths]
    assert [entry["text"] for entry in transcribe(run / "export", *paths)] == expected
    assert [entry["text"] for entry in transcribe(run / "export", *paths, "--batch_seconds=0.1")] == expected


def test_the_loss_of_a_padded_batch_is_transformers_on_single_clips(run):
    model, total, count = Wav2Vec2ForCTC.from_pretrained(run / "export", ctc_loss_reduction="sum"), 0.0, 0
    processor = pipeline("automatic-speech-recognition", model=str(run / "export"), device="cpu")
    for row in rows(run / "manifests/test.csv"):
        wave = read_audio(SAMPLES / "valid" / row["ID"], 16000)
        labels = processor.tokenizer(row["wrd"], return_tensors="pt").input_ids
        with torch.no_grad():
            total += model(
                **processor.feature_extractor(wave, sampling_rate=16000, return_tensors="pt"), labels=labels
            ).loss.item()
        count += labels.numel()
    assert results(run)["test"]["loss"] == pytest.approx(total / count, rel=1e-3)


@pytest.mark.slow
def test_a_fitting_head_is_kept_and_another_script_gets_a_new_one(run, tmp_path):
    table, source = f"--train_csv={run.parent}/six.csv", f"--init_from={run}/export"
    finetune(tmp_path / "kept", table, source, "--max_steps=0").finish(says="Keeping the CTC head")
    for name in ("vocab.json", "model.safetensors"):
        assert (tmp_path / "kept/export" / name).read_bytes() == (run / "export" / name).read_bytes()

    texts = {"train/a": "你好，世界", "train/b": "世界", "train/long": "世界" * 40, "dev/c": "你们"}
    for name, text in texts.items():
        write_audio(tmp_path / f"data/{name}.wav").with_suffix(".txt").write_text(text, encoding="utf-16")
    options = (
        source,
        "--word_spaces=False",
        "--head_only_steps=2",
        "--freeze_convolutions=True",
        "--checkpoint_every=2",
    )
    output = finetune(tmp_path / "new", *options, data=tmp_path / "data").finish(says="does not fit").output
    assert output.index("'们' (U+4EEC)") < output.index("Trying the largest")
    assert "transcript too long" in rows(tmp_path / "new/manifests/rejected.csv")[0]["reason"]
    assert list(json.loads((tmp_path / "new/export/vocab.json").read_text())) == ["<pad>", "<unk>", *sorted("你好世界")]
    assert " " not in transcribe(tmp_path / "new/export", tmp_path / "data/dev")[0]["text"]

    def changed(folder):
        before, after = last_weights(tmp_path / "kept"), last_weights(folder)
        return {
            name.split(".")[2] for name in before if "wav2vec2" in name and not torch.equal(before[name], after[name])
        }

    assert "encoder" in changed(tmp_path / "new") and "feature_extractor" not in changed(tmp_path / "new")
    shutil.rmtree(next(tmp_path.glob("new/save/CKPT+00000004*")))
    assert changed(tmp_path / "new") == set()


@pytest.mark.slow
def test_it_starts_from_a_pretraining_export(tmp_path):
    train(tmp_path / "pre").finish()
    finetune(tmp_path / "ctc", f"--init_from={tmp_path}/pre/export", yaml="hparams/finetune.yaml").finish(
        says="A new CTC head"
    )
    Started([CTC / "transcribe.py", tmp_path / "pre/export", SAMPLES / "test"]).finish(2, "no CTC head")


def test_error_rates_are_over_the_corpus_as_speechbrain_counts_them():
    references, guesses = ["a b c d e f", "g", "h i"], ["a x c e f", "", "h i j k"]
    theirs = accumulatable_wer_stats([text.split() for text in references], [text.split() for text in guesses])
    assert error_rates(references, guesses)["wer"] == pytest.approx(theirs["WER"] / 100) == 5 / 9


def test_subtitles():
    words = [TimedWord("a", 0.5, 0.7, 1), TimedWord("<unk>", 0.8, 1.0, 1), TimedWord("c", 3659.9996, 3661.25, 1)]
    srt = "1\n00:00:00,500 --> 00:00:01,000\na [unk]\n\n2\n01:01:00,000 --> 01:01:01,250\nc\n\n"
    assert format_transcript("srt", Transcript("x", words)) == srt
    assert (
        format_transcript("vtt", Transcript("x", [words[0]._replace(text="a<&"), words[1]]))
        == "WEBVTT\n\n00:00:00.500 --> 00:00:01.000\na&lt;&amp; [unk]\n\n"
    )


@pytest.mark.slow
def test_the_published_model_gives_its_known_errors(real_data, tmp_path):
    source = ("--mode=evaluate", f"--init_from={PUBLISHED}", "--update_seconds=60", "--micro_batch_seconds=12")
    finetune(tmp_path, *source, yaml="hparams/finetune.yaml", data=real_data / "librispeech/test-other").finish(
        seconds=600
    )
    assert results(tmp_path)["test"]["words"] == 872
    assert abs(results(tmp_path)["test"]["word_errors"] - 129) <= 2


@pytest.mark.slow
def test_windows_keep_words_and_times_and_a_bad_file_stops_nothing(real_data, tmp_path):
    clip = min(
        real_data.glob("librispeech/dev-speakers/*/*/*.flac"), key=lambda path: abs(path.stat().st_size - 90_000)
    )
    wave = read_audio(clip, 44100)
    soundfile.write(tmp_path / "c_thrice.mp3", np.tile(wave, 3), 44100)
    (tmp_path / "b_bad.wav").write_text("not audio")
    shutil.copy(clip, tmp_path / "a_once.flac")
    once, thrice = transcribe(PUBLISHED, tmp_path, "--window_seconds=7", "--context_seconds=1.5", status=2)
    assert error_rates([" ".join([once["text"]] * 3)], [thrice["text"]])["cer"] < 0.03
    assert thrice["words"][-1]["end"] == pytest.approx(2 * len(wave) / 44100 + once["words"][-1]["end"], abs=0.06)


@pytest.fixture(scope="module")
def rough(run):
    """That model with noise in its head, as a run of no updates: it misspells what it hears."""
    folder = run.parent / "rough"
    shutil.copytree(run / "export", folder / "source")
    weights = load_file(folder / "source/model.safetensors")
    clips = [(SAMPLES / "valid" / row["ID"], row["wrd"]) for row in rows(run / "manifests/train.csv")]
    paths, texts = map(list, zip(*clips, strict=True))
    head = weights["lm_head.weight"]
    noise = 0.1 * head.std() * torch.randn(head.shape, generator=torch.Generator().manual_seed(0))
    # How much it takes depends on the processor that trained the model.
    while error_rates(texts, [each.text for each in auricle.load(folder / "source").transcribe(paths)])["wer"] < 0.2:
        head += noise
        save_file(weights, folder / "source/model.safetensors", {"format": "pt"})
    named = [(*clip, "=ab"[number % 3]) for number, clip in enumerate(clips)]
    write_table(folder / "six.csv", [("wav", "text", "Speaker ID"), *named])
    options = [f"--init_from={folder}/source", "--max_steps=0"]
    options += [f"--{split}_csv={folder}/six.csv" for split in ("valid", "test")]
    # Other copies stand in for training data, so that the language model's own text is all held out.
    originals = [(SAMPLES / "valid" / path.name, text) for path, text in clips]
    write_table(folder / "train.csv", [("wav", "text"), *originals])
    options += [f"--train_csv={folder}/train.csv", "--match_held_out=path"]
    finetune(folder / "run", *options).finish()
    return SimpleNamespace(folder=folder, options=options, paths=paths, texts=texts)


def test_results_have_intervals_speakers_and_each_clips_errors(rough):
    test, clips = results(rough.folder / "run")["test"], rows(rough.folder / "run/errors_test.csv")
    assert test["cer_low"] < test["cer"] < test["cer_high"] and "wer_lm" not in test
    assert sum(int(clip["word_errors"]) for clip in clips) == test["word_errors"]
    for row in rows(rough.folder / "run/speakers_test.csv"):
        own = [(clip["reference"], clip["hypothesis"]) for clip in clips if clip["speaker"] == row["speaker"]]
        assert len(own) == 2 and float(row["cer"]) == pytest.approx(error_rates(*zip(*own, strict=True))["cer"])
    assert "Commonest character errors (test)" in (rough.folder / "run/report.html").read_text()


@pytest.mark.slow
def test_a_language_model_is_added_to_a_finished_run_and_used_everywhere(rough, tmp_path):
    run, text = shutil.copytree(rough.folder / "run", tmp_path / "run"), tmp_path / "text.txt"
    pairs = [" ".join(pair) for sentence in rough.texts for pair in itertools.pairwise(sentence.split())]
    text.write_text("\r\n".join([rough.texts[0].upper() + "!", *pairs, "Extra."]), encoding="utf-16")
    added = [*rough.options, "--lm=auto", f"--lm_text={text}"]
    output = finetune(run, *added).finish(says="gets 0 lines. 6 held-out ones are removed").output
    assert "5 held-out ones" in output  # the first line, and "three eight eight" twice across a line's end
    assert "\textra\t" in (run / "language_models/words.arpa").read_text()
    test = results(run)["test"]
    assert test["wer_lm"] < test["wer"] == results(rough.folder / "run")["test"]["wer"]

    scored = {clip["reference"]: clip for clip in rows(run / "errors_test.csv")}
    greedy, with_model = ([scored[text][name] for text in rough.texts] for name in ("hypothesis", "hypothesis_lm"))
    model = auricle.load(run)
    assert [each.text for each in model.transcribe(rough.paths)] == with_model
    assert [each.text for each in model.transcribe(rough.paths, lm=False)] == greedy
    assert [each["text"] for each in transcribe(run / "export", *rough.paths)] == with_model
    assert [each["text"] for each in transcribe(run / "export", *rough.paths, "--lm=off")] == greedy

    finetune(run, *rough.options, "--mode=export").finish()
    finetune(tmp_path / "scored", *rough.options, "--mode=evaluate", f"--init_from={run}/export").finish()
    assert results(tmp_path / "scored")["test"]["wer_lm"] == test["wer_lm"]
    compare = [ROOT / "common/auricle/__main__.py", "compare", rough.folder / "run", run, f"--output={tmp_path}/c.html"]
    Started(compare).finish(says="+0.0000 (+0.0000 to +0.0000), p = 1.0000 on 6 clips: within chance")
    assert "wer_lm (test)" in (tmp_path / "c.html").read_text()

    finetune(run, *added).finish(says="already finished")
    text.write_text("привет мир\n")
    finetune(run, *added, "--lm_weight=5").finish(2, "cannot write most of lm_text")
    text.write_text("eee eeee\n")
    finetune(run, *added, "--lm_weight=5").finish(says="No language model beat greedy decoding")
    assert not list(run.glob("export/language_model*")) and results(run)["test"]["wer_lm"] == test["wer"]


@pytest.mark.slow
def test_a_users_own_model_is_checked_before_training_and_exported(rough, tmp_path):
    write_ngram_model([["hello", "there"]], 2, tmp_path / "other.arpa")
    refused = finetune(tmp_path / "run", *rough.options, f"--lm={tmp_path}/other.arpa").finish(2, "of the valid text")
    assert "Parameters" not in refused.output
    write_ngram_model((text.upper().split() for text in rough.texts), 3, tmp_path / "own.arpa")
    finetune(tmp_path / "run", *rough.options, f"--lm={tmp_path}/own.arpa", ranks=2).finish(
        says="has 100.0% of the words"
    )
    assert (tmp_path / "run/export/language_model.arpa").read_text() == (tmp_path / "own.arpa").read_text()
    assert results(tmp_path / "run")["test"]["wer_lm"] < results(tmp_path / "run")["test"]["wer"]


def test_hot_words_come_from_a_file(rough, tmp_path):
    (tmp_path / "hot.txt").write_text("\r\n".join([*rough.texts, ""]).title(), encoding="utf-8-sig")
    found = transcribe(rough.folder / "run", *rough.paths, f"--hot_words={tmp_path}/hot.txt", "--hot_word_bonus=3")
    assert [each["text"] for each in found] == rough.texts


def test_evaluating_another_model_in_a_runs_folder_is_refused(run):
    finetune(run, "--mode=evaluate", f"--init_from={PUBLISHED}").finish(2, "another output_folder")


@pytest.mark.parametrize(
    ("labels", "published"),
    [
        ("10min", (0.25, 0.1, 10_000, 5e-5, 13_000)),
        ("1h", (0.25, 0.1, 10_000, 5e-5, 13_000)),
        ("10h", (0.5, 0.05, 10_000, 5e-5, 20_000)),
        ("100h", (0.5, 0.1, 0, 3e-5, 80_000)),
    ],
)
def test_the_paper_yamls_hold_fairseqs_settings(labels, published):
    values = settings(recipe=CTC, yaml=f"hparams/paper_{labels}.yaml").values()
    assert (
        tuple(values[key] for key in ("channel_mask_prob", "layer_drop", "head_only_steps", "lr", "max_steps"))
        == published
    )
    shared = {"time_mask_prob": 0.65, "time_mask_length": 10, "channel_mask_length": 64, "update_seconds": 1600}
    shared |= {"activation_dropout": 0.1, "warmup_share": 0.1, "hold_share": 0.4}
    assert {key: values[key] for key in shared} == shared


@pytest.fixture(scope="module")
def talk(run):
    """Three of the clips that the model knows, with a second of silence after each."""
    clips = rows(run / "manifests/train.csv")[:3]
    waves = [np.pad(read_audio(SAMPLES / "valid" / clip["ID"], 16000), (0, 16000)) for clip in clips]
    (folder := run.parent / "field").mkdir()
    soundfile.write(folder / "talk.wav", np.concatenate(waves), 16000)
    ends = np.cumsum([len(wave) for wave in waves]) / 16000
    spans = [(start, end - 1) for start, end in zip([0, *ends], ends, strict=False)]
    return SimpleNamespace(path=folder / "talk.wav", spans=spans, texts=[clip["wrd"] for clip in clips])


def tiers_of(path):
    """By pympi and praatio: each tier's annotations that have text."""
    if path.suffix == ".eaf":
        eaf = Eaf(path)
        entries = {name: sorted(eaf.get_annotation_data_for_tier(name)) for name in eaf.get_tier_names()}
        return {name: [(e[0] / 1000, e[1] / 1000, e[2]) for e in own if e[2]] for name, own in entries.items()}
    return {tier.name: list(map(tuple, tier.entries)) for tier in textgrid.openTextgrid(str(path), False).tiers}


@pytest.mark.parametrize("name", ["talk.eaf", "talk.TextGrid"])
def test_a_draft_opens_elsewhere_and_once_corrected_is_training_data(run, talk, tmp_path, name):
    recording, draft = shutil.copy(talk.path, tmp_path), tmp_path / "drafts" / name
    command = [CTC / "transcribe.py", run, recording, f"--format={draft.suffix[1:]}", f"--output_folder={draft.parent}"]
    Started(command).finish()
    tiers, model = tiers_of(draft), auricle.load(run)
    (heard,) = model.transcripts(model.sources(recording), Search(), Strict(), pause_seconds=0.7)
    assert heard.text.replace(" ", "") == model.transcribe(recording).text.replace(" ", "")  # pauses only add spaces
    assert " ".join(text for *_, text in tiers["draft"]) == heard.text
    assert tiers["draft-words"] == [pytest.approx((word.start, word.end, word.text)) for word in heard.words]
    assert [text for *_, text in tiers["draft-confidence"]] == [f"{word.confidence:.2f}" for word in heard.words]
    assert draft.suffix != ".eaf" or Eaf(draft).media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../talk.wav"

    draft.write_text(draft.read_text().replace(tiers["draft"][0][2], "corrected", 1))
    clips = list(auricle.scan(settings(f"--data_folder={tmp_path}").values(), need_text=True))
    assert [clip.labels["wrd"] for clip in clips][:1] == ["corrected"]
    assert [clip.reason for clip in clips] == ["", *["unchecked draft"] * (len(tiers["draft"]) - 1)]
    Started(command).finish(says="1 outputs were edited")


@pytest.mark.parametrize("name", ["talk.eaf", "talk.TextGrid"])
def test_empty_annotations_are_filled_in_a_new_tier_of_a_copy(run, talk, tmp_path, name):
    shutil.copy(talk.path, tmp_path)
    spans, original = [(round(start, 3), round(end, 3)) for start, end in talk.spans], tmp_path / name
    if original.suffix == ".eaf":
        eaf = Eaf()
        eaf.add_linked_file("file:///elsewhere/talk.wav")
        for (start, end), text in zip(spans, ["", "mine", ""], strict=True):
            eaf.add_annotation("default", round(1000 * start), round(1000 * end), text)
        eaf.to_file(original)
    else:
        grid = textgrid.Textgrid()
        grid.addTier(textgrid.IntervalTier("default", [(spans[0][1], spans[2][0], "mine")], 0, spans[2][1]))
        grid.save(str(original), "long_textgrid", includeBlankSpaces=True)
    before = original.read_bytes()
    Started([CTC / "transcribe.py", run, original, f"--output_folder={tmp_path}/filled"]).finish()
    tiers = tiers_of(tmp_path / "filled" / name)
    assert original.read_bytes() == before and tiers["default"] == tiers_of(original)["default"]
    assert [each[:2] for each in tiers["default-draft"]] == spans[::2]
    waves = [read_audio(talk.path, 16000, round(16000 * start), round(16000 * end)) for start, end in spans[::2]]
    heard = [each.text for each in auricle.load(run).transcribe(waves, 16000)]
    assert all(heard) and [text for *_, text in tiers["default-draft"]] == heard
    Started([CTC / "transcribe.py", run, original, f"--output_folder={tmp_path}"]).finish(2)
    assert original.read_bytes() == before


@pytest.mark.slow
def test_align_gives_word_times_and_a_table_to_train_on(real_data, tmp_path):
    clips = sorted(
        auricle.scan(settings(f"--data_folder={real_data}/librispeech/dev-speakers").values(), need_text=True),
        key=lambda clip: clip.duration,
    )[3:7]
    waves = [np.pad(clip.read(16000), (0, 8000)) for clip in clips]
    soundfile.write(tmp_path / "book.flac", np.concatenate(waves), 16000)
    starts = np.cumsum([0, *map(len, waves)]) / 16000
    _, first, second, third = (f"“{clip.labels['wrd'].capitalize()}.”" for clip in clips)
    skipped = "Nobody ever spoke this particular sentence aloud."
    (tmp_path / "book.txt").write_text("\r\n".join([first, second, skipped, third]), "utf-16")
    table = tmp_path / "tables/book.csv"
    inputs = [PUBLISHED, tmp_path / "book.flac", tmp_path / "book.txt", f"--output_folder={tmp_path}"]
    Started([CTC / "align.py", *inputs, f"--segments={table}"]).finish(says="7 of the")

    words = iter(json.loads((tmp_path / "book.flac.jsonl").read_text())["words"])
    for text, clip in ((first, 1), (second, 2), (skipped, None), (third, 3)):
        for word in itertools.islice(words, len(text.split())):
            assert starts[clip] <= word["start"] < word["end"] <= starts[clip + 1] if clip else not word["confidence"]
    segments = list(auricle.scan(settings(f"--train_csv={table}").values(), need_text=True))
    assert " ".join(clip.labels["wrd"] for clip in segments) == f"{first} {second} {third}"
    assert [row["text"] for row in rows(table.with_name("doubtful_book.csv"))] == [skipped]


@pytest.mark.slow
def test_the_log_shows_what_normalisation_drops_and_letters_keeps_it(tmp_path):
    texts = ["ja' tz'i' [noise]", "onón:tsi |gam <unk>", "ışık"]
    table = [("wav", "text"), *((write_audio(tmp_path / f"{n}.wav", 2), text) for n, text in enumerate(texts))]
    write_table(tmp_path / "all.csv", table)
    write_table(
        tmp_path / "other.csv",
        [("wav", "text"), *((write_audio(tmp_path / f"b{n}.wav", 2), text) for n, text in enumerate(texts))],
    )
    options = [f"--train_csv={tmp_path}/other.csv", f"--valid_csv={tmp_path}/all.csv"]
    assert (
        "These spell words, and are kept: : | '"
        in finetune(tmp_path / "auto", *options, "--mode=prepare").finish().output
    )
    output = finetune(tmp_path / "plain", *options, "--mode=prepare", "--letters=null").finish().output
    assert ":  U+003A x 2: onón:tsi becomes onón tsi" in output and "[noise] x 2, <unk> x 2" in output
    assert "--target_lang=tr" in output
    output = finetune(tmp_path / "run", *options, "--letters=':|", "--max_steps=0").finish().output
    assert "are dropped" not in output
    references = [row["reference"] for row in rows(tmp_path / "run/errors_valid.csv")]
    assert sorted(references) == ["ja' tz'i'", "onón:tsi |gam", "ışık"]
