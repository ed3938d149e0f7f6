import shutil
import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch

import support
from auricle import InputError
from auricle.data.batching import Batching, Epochs
from auricle.data.plan import Cursor, UnlabelledStream, plan_updates
from auricle.training import WeightAverage
from ctc.drafts import Draft, most_worth_transcribing
from ctc.teacher import Teacher, guesses
from faults.training import signal_group
from support import CTC, SAMPLES, rows, train, write_audio
from support.processes import Injection, largest_difference, last_weights, read_metrics

SMALL = "--fixed_accumulation=2 --micro_batch_seconds=3 --conv_channels=16 --hidden_size=32 --max_eval_batches=1"
TAUGHT = "--max_steps=8 --log_every=1 --min_confidence=0 --lr=1e-4 --teacher_decay=0.5 --unlabelled_seconds=1"


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    waves = [soundfile.read(path) for path in sorted(SAMPLES.glob("test/*.opus"))[:5]]
    soundfile.write(folder / "=long.flac", np.concatenate([wave for wave, _ in waves]), waves[0][1])
    return folder


def self_train(run, unlabelled, *options, **how):
    return train(run, *SMALL.split(), *TAUGHT.split(), f"--unlabelled_folder={unlabelled}", *options, recipe=CTC, **how)


@pytest.fixture(scope="module")
def run(tmp_path_factory, unlabelled):
    self_train(folder := tmp_path_factory.mktemp("taught"), unlabelled).finish()
    return folder


def test_unlabelled_audio_joins_after_the_start_and_gets_the_machines_transcripts(run, unlabelled):
    lines = read_metrics(run, "train")
    assert [line["step"] for line in lines if line.get("teacher_kept_share")] == [3, 4, 5, 6, 7, 8]
    drafts = rows(run / "machine_transcripts.csv")
    assert [draft["start_time"] for draft in drafts[1:]] == [draft["end_time"] for draft in drafts[:-1]]
    assert float(drafts[-1]["end_time"]) == pytest.approx(soundfile.info(unlabelled / "=long.flac").duration, abs=1e-3)
    assert all(draft["machine_text"] and 0 < float(draft["confidence"]) < 1 for draft in drafts)
    assert "Most worth transcribing next" in (run / "report.html").read_text()


@pytest.mark.slow
def test_it_resumes_exactly_and_two_ranks_agree_with_one(run, unlabelled, tmp_path):
    inside_an_update = Injection("ctc.teacher.guesses", [6], partial(signal_group, signal.SIGTERM))
    self_train(tmp_path / "stopped", unlabelled, prepare=inside_an_update).finish(75)
    self_train(tmp_path / "stopped", unlabelled).finish(says="Resuming from step")
    assert largest_difference(run, tmp_path / "stopped") == 0
    self_train(tmp_path / "ranks", unlabelled, ranks=2).finish()
    assert largest_difference(run, tmp_path / "ranks") < 1e-4
    assert len(rows(tmp_path / "ranks/machine_transcripts.csv")) == len(rows(run / "machine_transcripts.csv"))


def test_new_unlabelled_audio_needs_consent(run, unlabelled, tmp_path):
    shutil.copytree(run, tmp_path / "run")
    added = write_audio(unlabelled / "new.wav")
    try:
        self_train(tmp_path / "run", unlabelled).finish(2, "1 clips are new (unlabelled/new.wav)")
    finally:
        added.unlink()


def test_a_teacher_that_writes_nothing_stops_the_run(unlabelled, tmp_path):
    (yaml := tmp_path / "impatient.yaml").write_text(
        f"extends: {CTC}/hparams/tiny.yaml\nguards:\n  - !new:ctc.teacher.SilentTeacherGuard\n    patience: 3\n"
    )
    silent = self_train(tmp_path / "run", unlabelled, "--head_blank_bias=20", yaml=yaml)
    silent.finish(3, "The teacher has written nothing")


def test_held_out_and_labelled_audio_is_left_out_under_any_name(tmp_path):
    for name in ("train", "valid", "test", "long", "free", "test/other"):
        write_audio(tmp_path / f"audio/{name}.wav", seconds=8 if name in ("long", "valid") else 1)
    shutil.copy(tmp_path / "audio/test.wav", tmp_path / "audio/copy.wav")
    tables = {"train": "train.wav,a,,\naudio/long.wav,a,0,3.5", "valid": "valid.wav,a,0,1", "test": "test.wav,a,,"}
    for split, lines in tables.items():
        (tmp_path / f"{split}.csv").write_text(f"wav,text,start_time,end_time\naudio/{lines}\n")

    def prepared(folder):
        options = {f"{split}_csv": tmp_path / f"{split}.csv" for split in tables}
        run, _ = support.prepared(
            CTC, tmp_path / f"run-{folder.name}", None, **options, unlabelled_folder=folder, unlabelled_seconds=4
        )
        kept = [row["ID"].removeprefix("unlabelled/") for row in support.rows(run / "manifests/unlabelled.csv")]
        rejected = support.rows(run / "manifests/rejected.csv")
        return kept, [
            (row["wav"].removeprefix("$data_root/audio/"), row["reason"].partition(":")[0]) for row in rejected
        ]

    kept, rejected = prepared(tmp_path / "audio")
    assert kept == ["free.wav", "long.wav#1", "valid.wav#0@16000", "valid.wav#1"]
    assert dict(rejected) == {
        **dict.fromkeys(["train.wav", "long.wav"], "labelled"),
        **dict.fromkeys(["valid.wav", "test.wav", "copy.wav", "test/other.wav"], "held out"),
    }
    (tmp_path / "empty").mkdir()
    for name, message in (("empty", "no usable audio"), ("absent", "is not a folder")):
        with pytest.raises(InputError, match=f"unlabelled_folder .* {message}"):
            prepared(tmp_path / name)


@pytest.mark.parametrize("share", [0.2, 0.5, 0.9])
def test_updates_have_their_share_of_true_labels_and_hear_all_unlabelled_clips(share):
    rng = np.random.default_rng(0)
    labelled = Epochs(rng.uniform(1, 4, 50), Batching(12, 4), seed=1)
    stream = UnlabelledStream(labelled, rng.uniform(5, 10, 40), share, first_step=1)
    updates = map(stream.joined, plan_updates(labelled, lambda _, count, __: count == 2, range(1, 600), Cursor()))
    batches = [batch for update in updates for batch in update.micro_batches]
    true = sum(batch.seconds for batch in batches if not batch.is_unlabelled)
    assert true / sum(batch.seconds for batch in batches) == pytest.approx(share, abs=0.01)
    heard = np.bincount(np.concatenate([batch.rows for batch in batches if batch.is_unlabelled]), minlength=40)
    assert heard.min() >= max(1, heard.max() - 1)


def test_the_teacher_is_the_student_until_its_first_step_and_then_its_moving_average(run):
    student, teacher = torch.nn.Linear(1, 1, bias=False), Teacher.__new__(Teacher)
    WeightAverage.__init__(teacher, student, 0.75, warm_up=False)
    teacher.first_step = 3
    twin = teacher.twin(student)
    for step in (1, 2, 3, 4):
        student.weight.data.fill_(step)
        teacher.after_update(step)
    assert twin(torch.ones(1)).item() == (2 * 0.75 + 3 * 0.25) * 0.75 + 4 * 0.25
    assert last_weights(run)["teacher.updates"] == 6


def test_only_confident_transcripts_that_say_something_are_learnt():
    frames = torch.tensor([[[0.1, 0, 0.9]] * 2, [[0.3, 0.3, 0.4]] * 2, [[1.0, 0, 0]] * 2, [[0, 1.0, 0]] * 2]).log()
    targets, confidences = guesses(frames, [2] * 4, blank=0)
    assert targets == [[2], [2], [], [1]] and confidences == pytest.approx([0.99, 0.4, 0, 1])
    teacher = Teacher.__new__(Teacher)
    teacher.min_confidence, teacher.vocabulary = 0.6, SimpleNamespace(blank=0, space=1)
    teacher.encoder, teacher._transcribe = SimpleNamespace(sample_rate=1), lambda _: (targets, confidences)
    logits = torch.zeros(4, 2, 3, requires_grad=True)
    loss = teacher.loss(logits, SimpleNamespace(lengths=[SimpleNamespace(frames=2, clean_samples=1)] * 4))
    loss.total.backward()
    assert (loss.count, loss.total.item()) == (1, pytest.approx(np.log(3)))
    assert logits.grad.abs().sum((1, 2)).bool().tolist() == [True, False, False, False]


def test_the_clips_to_transcribe_next_are_doubtful_speech_of_several_recordings():
    one_file = [Draft("a", start, start + 2, "many letters", 0.5) for start in range(0, 10, 2)]
    sure, noise, silence = Draft("b", 0, 2, "many letters", 0.9), Draft("c", 0, 9, "m", 0.1), Draft("d", 0, 2, "", 0)
    assert most_worth_transcribing([silence, noise, sure, *one_file]) == [*one_file[:3], sure, noise]
