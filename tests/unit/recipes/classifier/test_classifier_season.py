"""Recorders' clocks, sites, counts against effort, and precision from answers."""

import struct
from collections import Counter as Tally
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from scipy.stats import binomtest

import auricle
from classifier.season.clock import parse_zone, recording_start
from classifier.season.counts import Calendar, Counter
from classifier.season.precision import Bands
from classifier.season.sites import SiteTable, sites_by_folder
from classifier.season.tables import Season
from support import write_audio, write_table


def chunk(kind, content):
    return kind + struct.pack("<I", len(content)) + content + b"\0" * (len(content) % 2)


def audiomoth(time):
    comment = f"Recorded at {time} by AudioMoth 24F319055FDF2F5B at medium gain while battery was 4.2V."
    return chunk(b"LIST", b"INFO" + chunk(b"ICMT", comment.encode()))


def song_meter(time):
    fields = {0: b"\1\0", 1: b"SM4", 0x10: b"\5\0" * 9, 5: time.encode()}
    return chunk(b"wamd", b"".join(struct.pack("<HI", key, len(value)) + value for key, value in fields.items()))


def guano(time):
    return chunk(b"guan", f"GUANO|Version: 1.0\nWA|Timestamp: 1999-01-01T00:00:00\nTimestamp: {time}\r\n".encode())


@pytest.mark.parametrize(
    ("name", "header", "start"),
    [
        ("a.WAV", audiomoth("05:30:00 01/05/2024 (UTC)"), "2024-05-01T05:30:00+00:00"),
        ("20240501_093000.WAV", audiomoth("05:30:00 01/05/2024 (UTC-4)"), "2024-05-01T05:30:00-04:00"),
        ("a.WAV", audiomoth("05:30:00.250 01/05/2024 (UTC-3:30)"), "2024-05-01T05:30:00.250000-03:30"),
        ("a.wav", song_meter("2024-05-01 05:30:00+10:00"), "2024-05-01T05:30:00+10:00"),
        ("a.wav", guano("2024-05-01 05:30:00-4:00"), "2024-05-01T05:30:00-04:00"),
        ("a.wav", guano("2024-05-01T05:30:00"), "2024-05-01T05:30:00"),
        ("a.wav", guano("2024-05-01T05:30:00") + song_meter("2024-05-01 05:30:00Z"), "2024-05-01T05:30:00+00:00"),
        ("20240501_053000.wav", guano("2024-13-45T05:30:00") + b"wamd\xff\xff\xff\xff", "2024-05-01T05:30:00"),
        ("5AE8A1F0.WAV", b"", "2018-05-01T17:20:48+00:00"),
        ("60000001.wav", b"", None),
        ("20240501T053000+1000_REC.wav", b"", "2024-05-01T05:30:00+10:00"),
        ("20240501T053000Z.wav", b"", "2024-05-01T05:30:00+00:00"),
        ("20240501-053000.wav", b"", "2024-05-01T05:30:00"),
        ("20240501_053000-0600.wav", b"", "2024-05-01T05:30:00-06:00"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_when_a_recording_began(tmp_path, caplog, name, header, start):
    path = write_audio(tmp_path / name, 0.1)
    path.write_bytes(path.read_bytes() + header)
    found = recording_start(str(path))
    assert (found and found.isoformat()) == start
    assert not caplog.records


def test_a_header_that_disagrees_with_the_name_is_told_of_and_outlives_flac(tmp_path, caplog):
    with soundfile.SoundFile(path := tmp_path / "20240501_053700.flac", "w", 8000, 1) as file:
        file.comment = "Recorded at 05:30:00 01/05/2024 (UTC+2) by AudioMoth"
        file.write(np.zeros(800))
    assert recording_start(str(path)).isoformat() == "2024-05-01T05:30:00+02:00"
    assert "05:37:00 by its name" in caplog.text


def test_sites_are_folders_or_come_from_a_table(tmp_path):
    paths = ["/s/oak/Data/a.wav", "/s/oak/20240501/a.wav", "/s/north/card/a.wav", "/s/south/card/a.wav"]
    assert list(sites_by_folder(paths).values()) == ["oak", "oak", "north/card", "south/card"]
    (tmp_path / "sites.csv").write_text("Folder;Site\noak;007\nnorth;N\noak\\Data\\a.wav;moved\n")
    table = SiteTable(tmp_path / "sites.csv")
    assert list(map(table.find, paths)) == ["moved", "007", "N", None]
    with pytest.raises(auricle.InputError, match="no site to 1 recordings, such as /s/south"):
        table.check(paths)


def season_of(folder, recordings, detections):
    write_table(folder / "recordings.csv", [["File", "Site", "Start", "Seconds"], *recordings])
    write_table(folder / "detections.csv", [["Start (s)", "End (s)", "Label", "Confidence", "File"], *detections])
    return Season.read(folder)


@pytest.mark.parametrize(("zone", "day_starts"), [(None, 0), ("America/New_York", 12), ("Asia/Kathmandu", 0)])
def test_counts_and_effort_are_those_of_a_count_minute_by_minute(tmp_path, zone, day_starts):
    """The recordings run over hours, midnight and the start of summer time."""
    rng = np.random.default_rng(0)
    first = datetime.fromisoformat("2024-03-09T20:00:00+00:00")
    starts = [first + timedelta(minutes=int(each)) for each in rng.integers(0, 900, 8)]
    minutes = rng.integers(1, 200, 8).tolist()
    recordings = [[f"{n}.wav", "NA" if n % 2 else "b", starts[n].isoformat(), 60 * minutes[n]] for n in range(8)]
    heard = [(n, int(rng.integers(60 * minutes[n])), "xy"[rng.integers(2)], rng.random()) for n in [*range(7)] * 40]
    season = season_of(tmp_path, recordings, [[at, at + 3, label, score, f"{n}.wav"] for n, at, label, score in heard])
    thresholds = {"y": 0.5, "x": 0.2}
    tally = Counter(season, thresholds, Calendar(zone and parse_zone(zone), None, day_starts)).tally(
        ["site", "date", "hour"]
    )

    def group(n, seconds):
        time = (starts[n] + timedelta(seconds=seconds)).astimezone(parse_zone(zone or "UTC"))
        return recordings[n][1], str((time - timedelta(hours=day_starts)).date()), time.hour

    effort = Tally(group(n, 60 * minute) for n in range(8) for minute in range(minutes[n]))
    counts = Tally((group(n, at), label) for n, at, label, score in heard if score >= thresholds[label])
    groups = list(tally.groups.itertuples(index=False, name=None))
    assert dict(zip(groups, tally.hours * 60, strict=True)) == pytest.approx(effort)
    assert tally.counts.tolist() == [[counts[each, label] for label in thresholds] for each in groups]


def test_what_cannot_be_counted_says_what_to_do(tmp_path):
    known, unzoned = ["a.wav", "a", "2024-05-01T05:00:00Z", 60], ["b.wav", "a", "2024-05-01 05:00:30", 60]
    row = [0, 3, "owl", 0.5, "a.wav"]
    for recordings, detections, message in [
        ([unzoned], [row], "has rows of a.wav"),
        ([known, known], [row], "line 3: a.wav is also listed"),
        ([["a.wav", "a", "01/05/2024 05:00", 60]], [row], "line 2: the Start '01/05/2024 05:00'"),
        ([known], [row, [0, 3, "owl", 50, "a.wav"]], "line 3: Start and End must be"),
        ([known], [row, ["", 3, "owl", 0.5, "a.wav"]], "line 3: Start and End must be"),
        ([known], [row, [0, 3, "", 0.5, "a.wav"]], "line 3: .* with a Label"),
        ([known, unzoned], [row], "b.wav names no time zone"),
        ([known, ["b.wav", "a", "", 60]], [row], "1 recordings have no Start"),
    ]:
        with pytest.raises(auricle.InputError, match=message):
            Counter(season_of(tmp_path, recordings, detections), {"owl": 0}, Calendar(parse_zone("+2"))).tally(["hour"])
    counter = Counter(season_of(tmp_path, [known, unzoned], []), {}, Calendar(parse_zone("+2"), parse_zone("UTC")))
    assert counter.tally(["hour"]).groups["hour"].tolist() == [7] and counter.overlapping() == 1


def test_tables_that_a_spreadsheet_saved_and_a_recording_that_is_left_out(tmp_path):
    (tmp_path / "recordings.csv").write_text("File;Site;Start;Seconds\n'=a.wav;a;;1800,0\nb.wav;b;;0\n")
    rows = "Start (s);End (s);Label;Confidence;File\n1,5;3;owl ;0,5;'=a.wav\n;;;;\n0;3;owl;0,9;b.wav\n"
    (tmp_path / "detections.csv").write_text(rows, "utf-16")
    tally = Counter(Season.read(tmp_path), {"owl": 0.5}, Calendar()).tally(["site"])
    assert (tally.groups["site"].tolist(), tally.hours.tolist(), tally.counts.tolist()) == (["a"], [0.5], [[1]])


def bands_of(detections, answers, right):
    return Bands(np.arange(len(detections)) / 10, *map(np.array, (detections, answers, right)))


def test_precision_weighs_bands_by_their_detections_and_one_band_has_the_exact_interval():
    assert bands_of([900, 100], [10, 10], [1, 10]).estimate(0).precision == pytest.approx(0.19)
    theirs = binomtest(17, 20).proportion_ci(method="exact")
    assert bands_of([10**9], [20], [17]).estimate(0)[1:] == pytest.approx(theirs, abs=1e-4)
    assert bands_of([20], [20], [17]).estimate(0) == (0.85, 0.85, 0.85)
    assert bands_of([20, 20], [0, 20], [0, 17]).estimate(0) is None


def test_four_right_answers_are_too_few_and_the_number_asked_for_is_enough():
    few = bands_of([10**6, 10**6], [4, 4], [0, 4])
    plan = few.plan(0.9)
    assert few.lowest_reaching(0.9) is None and (plan.band, plan.more.tolist()) == (1, [0, 32])
    assert bands_of([10**6, 10**6], [4, 36], [0, 36]).lowest_reaching(0.9) == 1
    assert bands_of([10**6, 10**6], [4, 35], [0, 35]).lowest_reaching(0.9) is None
    assert bands_of([10**6, 10**6], [20, 20], [2, 10]).plan(0.9) is None


def test_the_interval_holds_the_true_precision():
    rng = np.random.default_rng(0)
    detections, true = np.array([4000, 900, 300, 40, 500]), np.array([400, 450, 240, 38, 495])
    answers = np.full(5, 15)
    samples = [bands_of(detections, answers, rng.hypergeometric(true, detections - true, answers)) for _ in range(400)]
    for first in range(5):
        truth = true[first:].sum() / detections[first:].sum()
        assert np.mean([each.estimate(first).low <= truth for each in samples]) > 0.94
        assert np.mean([each.estimate(first).high >= truth for each in samples]) > 0.94
