import json
import re
from html.parser import HTMLParser

import pytest

from auricle.reporting.charts import BOTTOM, LEFT, RIGHT, TOP, chart
from auricle.reporting.verdict import Verdict, judge, judge_probe
from support import AURICLE, CTC, collapse, start, train, write_audio
from support.processes import Injection, Started, checkpoints, read_metrics

FALLING = [5, 4, 3, 2.5, 2.2, 2]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert all(value.startswith("data:") for name, value in attributes if name in ("src", "href"))

    def handle_data(self, data):
        self.text += data + "\n"


@pytest.mark.parametrize(
    ("word", "losses", "waiting", "valid"),
    [
        ("unmeasured", [5], 0, []),
        ("unmeasured", FALLING, 0, []),
        ("unmeasured", FALLING, 0, [(3, 0.5)]),
        ("learning", FALLING, 0.1, [(3, 0.5), (2.5, 0.4), (2.51, 0.38)]),
        ("learning", [4.6] * 6, 0, [(3, 0.5), (2.5, 0.4)]),
        ("learning", FALLING, 0, [(3, 0.5), (3.5, 0.4), (4, 0.3)]),
        ("overfitting", FALLING, 0, [(3, 0.5), (2, 0.3), (2.5, 0.4), (3, 0.4)]),
        ("stalled", FALLING, 0, [(3, 0.997), (2.9, 0.996), (2.8, 0.997)]),
        ("stalled", FALLING[::-1], 0, []),
        ("stalled", FALLING, 0, [(9, 0.9), (5, 0.5), *[(3, 0.3)] * 4]),
        ("stalled", [*[5] * 10, *[2] * 10, *[1] * 7, 4, 9, 12], 0, []),
        ("overfitting", [2, 1, 0.1, 0.02, 0.019, 0.022], 0, [(2, 2), (1, 1), (1.5, 1.5), (3, 3)]),
        ("collapsed", [*FALLING, None], 0, []),
        ("waiting for data", FALLING, 0.5, []),
    ],
)
def test_the_verdict(word, losses, waiting, valid):
    lines = [{"step": step, "loss": loss, "data_wait_share": waiting} for step, loss in enumerate(losses)]
    scores = [{"step": step, "loss": loss, "wer": wer} for step, (loss, wer) in enumerate(valid)]
    assert judge(lines, scores, {}, "wer", "lowest").word == word


@pytest.mark.parametrize(
    ("word", "usual", "probes"),
    [
        ("unmeasured", "learning", []),
        ("stalled", "stalled", []),
        ("unmeasured", "learning", [0.8]),
        ("helping", "learning", [0.8, 0.9, 0.7]),
        ("helping", "stalled", [0.8, 0.7]),
        ("not helping", "learning", [0.8, 0.7, 0.79]),
        ("harming", "learning", [0.8, 0.85]),
    ],
)
def test_pre_training_is_judged_by_its_probe_whatever_its_loss_does(word, usual, probes):
    valid = [{"step": step, "probe_cer": cer, "probe_cer_at_start": probes[0]} for step, cer in enumerate(probes)]
    verdict = judge_probe(Verdict(usual, ""), [*valid, {"step": 9, "loss": 1}], "the same model untrained")
    assert verdict.word == word
    assert all(text in verdict.reason for text in (["0.800", "untrained"] if probes else ["--probe_folder"]))


@pytest.mark.parametrize(
    ("word", "now"), [("helping", 0.47), ("not helping", 0.49), ("not helping", 0.6), ("harming", 0.85)]
)
def test_pre_training_must_also_beat_a_recogniser_from_scratch(word, now):
    line = {"step": 5, "probe_cer": now, "probe_cer_at_start": 0.8, "probe_cer_from_scratch": 0.5}
    verdict = judge_probe(Verdict("learning", ""), [line], "the same model untrained")
    assert verdict.word == word and "from scratch, with the same labels, has 0.500" in verdict.reason


@pytest.mark.parametrize("values", [[0], [1, 1], [-3e-9, 2e-9], [1e12, 1e12 + 1], list(range(10000))])
def test_any_curve_stays_inside_its_frame(values):
    drawn = chart("x", {"a": list(enumerate(values))}, ["a"])
    assert all(LEFT <= x <= RIGHT and TOP <= y <= BOTTOM for x, y in drawn.lines[0].points)
    assert len(drawn.lines[0].points) <= 300 and 2 <= len({label for _, label in drawn.y_ticks}) == len(drawn.y_ticks)


@pytest.mark.slow
def test_users_text_stays_text_and_runs_can_be_compared(tmp_path):
    evil = "<img src=x onerror=alert(1)>&amp;{{7*7}}"
    for split in ("train", "valid"):
        write_audio(tmp_path / f"data/{split}/{evil}.wav", 2, 16000 if split == "train" else 8000).with_suffix(
            ".txt"
        ).write_text("<script>a</script>")
    (tmp_path / f"data/train/bad{evil}.wav").write_text("no")
    runs = [tmp_path / evil, tmp_path / "other"]
    for run, rate in zip(runs, ("0.123", "0.001"), strict=True):
        as_written = "--keep_punctuation", "--tag_brackets=null"
        start(CTC, run, f"--data_folder={tmp_path}/data", "--max_steps=2", *as_written, f"--lr={rate}").finish()
    page = Page(runs[0] / "report.html")
    assert not page.tags & {"script", "link"} and "svg" in page.tags
    assert "<img src=x" not in (runs[0] / "report.html").read_text()  # its only pictures are its own spectrograms
    assert all(text in page.text for text in (f"valid/{evil}.wav", f"bad{evil}.wav", "<script>a</script>"))
    assert "Not usable" in page.text and "of the characters are wrong" in page.text
    assert re.search(r"\nlr\s+5e-05\s+0.123\n", page.text)
    Started([AURICLE, "compare", *runs, f"--output={tmp_path}/both.html"]).finish()
    page = Page(tmp_path / "both.html")
    assert "img" not in page.tags and page.text.count(f"● {runs[0].name}") == page.text.count(f"● {runs[1].name}") > 5
    assert re.search(r"\nlr\s+0.123\s+0.001\n", page.text) and "max_steps" not in page.text
    Started([AURICLE, "compare", tmp_path]).finish(2, "no metrics.jsonl")


def test_a_collapsed_run_says_so_though_its_loss_fell(tmp_path):
    harm = Injection("auricle.training.parallel.gradients.Gradients.start", [4], collapse)
    train(tmp_path, "--max_steps=20", "--log_every=1", "--collapse_patience=4", prepare=harm).finish(3)
    assert re.search(r"Collapsed\s+Nearly all frames.*\s+Failed", Page(tmp_path / "report.html").text)


@pytest.mark.slow
def test_check_foresees_the_run_and_leaves_no_checkpoint(tmp_path):
    options = ["--max_steps=30", "--micro_batch_seconds=2", "--length_buckets=1", "--keep_checkpoints=1"]
    train(tmp_path, *options, "--mode=check").finish(says="hours of audio")
    facts = json.loads((tmp_path / "check.json").read_text())
    assert not checkpoints(tmp_path) and not (tmp_path / "export").exists() and facts["peak_memory_bytes"] > 1e8
    train(tmp_path, *options).finish()
    assert facts["epochs"] == pytest.approx(read_metrics(tmp_path, "train")[-1]["epoch"], rel=0.1)
    one_checkpoint = sum(path.stat().st_size for path in checkpoints(tmp_path)[-1].iterdir())
    assert 3 * one_checkpoint < facts["disk_bytes"] < 4 * one_checkpoint
    before = {path: path.read_bytes() for path in tmp_path.glob("*.*")}
    train(tmp_path, *options, "--mode=check", "--max_steps=400000").finish(says="far more data")
    assert {path: path.read_bytes() for path in tmp_path.glob("*.*")} == before
    train(tmp_path / "new", "--mode=check", "--warm_start=nowhere").finish(2, "warm_start")
