#!/usr/bin/env python3
"""Measure the precision of detections by ear, and find the threshold that gives the precision that you want.

python recipes/classifier/review.py detections --label="Wood Thrush"

Answer the page, move answers.csv into the folder of the detections, and run the same command again.
"""

import argparse
import os
from pathlib import Path

import auricle
from auricle.data import measure_audio
from auricle.files import Outputs, assuming_encoding, to_cell
from auricle.inference import Batch, add_shared_options
from auricle.reporting import progress_bar, review_page, sound_card
from classifier.data.labels import class_name
from classifier.published.species import Spellings
from classifier.season.precision import Bands, Plan
from classifier.season.sample import COLUMNS, Question, Sample, read_judgements
from classifier.season.tables import THRESHOLDS, Season

PAGE = "review.html"
QUESTIONS = "review.csv"
ANSWERS = "answers.csv"
BANDS = "precision.csv"
MOST_ON_A_PAGE = 1000
SHORTEST_HEARD = 2.0  # seconds; a shorter call is played with what surrounds it
LONGEST_HEARD = 30.0
THRESHOLD_COLUMNS = (
    *("class", "threshold", "measured_from", "precision", "low", "high"),
    *("answers", "more_answers", "note", "of_detections"),
)
BAND_COLUMNS = ("class", "band_from", "detections", "answers", "yes", "precision_from_here", "low", "high")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("detections", type=Path, help="the folder that predict.py wrote; the page and the tables go there too")
    add("--label", action="append", default=[], help="a class to ask about; may be repeated (default: the commonest)")
    add("--precision", type=float, default=0.9, help="the share of detections that should be right (default: 0.9)")
    add("--count", type=int, default=50, help="questions about each class on this page (default: 50)")
    add("--answers", action="append", type=Path, help="may be repeated (default: answers*.csv in that folder)")
    add_shared_options(parser, "encoding", "overwrite")
    options = parser.parse_args()
    if not 0 < options.precision < 1 or not 0 <= options.count <= MOST_ON_A_PAGE:
        parser.error(f"--precision lies between 0 and 1, and --count runs from 0 to {MOST_ON_A_PAGE}")
    return options


def finding(bands: Bands, plan: Plan | None, wanted: float) -> str:
    """What the answers allow, and how many more are needed."""
    reached = bands.lowest_reaching(wanted)
    if plan is None:
        return f"no threshold seems to reach {wanted:g}" if reached is None else f"reaches {wanted:g}"
    more = f"{plan.more.sum()} more answers"
    if not bands.answers.any():
        return f"needs at least {more}"
    if reached is None:
        return f"too few answers: about {more} would allow the threshold {bands.edges[plan.band]:g}"
    return f"reaches {wanted:g}; about {more} would lower the threshold to {bands.edges[plan.band]:g}"


def report(outputs: Outputs, samples: list[Sample], plans: dict[str, Plan | None], wanted: float, version: str) -> None:
    """A class with no threshold gets the precision of all its detections."""
    thresholds = []
    by_band = []
    for sample in samples:
        bands = sample.bands
        plan = plans[sample.label]
        note = finding(bands, plan, wanted)
        reached = bands.lowest_reaching(wanted)
        edge = f"{bands.edges[reached or 0]:g}"
        interval = rounded(bands, reached or 0)
        measured = f"From {edge} on, the precision is {interval[0]} ({interval[1]} to {interval[2]}). " * all(interval)
        answers = f"{bands.answers.sum()} answers" + f", {sample.unsure} unsure and so wrong" * bool(sample.unsure)
        print(f"{sample.label}: {answers}. {measured}{note.capitalize()}.")
        counts = bands.answers.sum(), plan.more.sum() if plan else 0
        thresholds.append([sample.label, "" if reached is None else edge, edge, *interval, *counts, note, version])
        for band, cells in enumerate(zip(bands.edges, bands.detections, bands.answers, bands.right, strict=True)):
            by_band.append([sample.label, *cells, *rounded(bands, band)])
    if any(sample.answered for sample in samples) or outputs.holds_own(THRESHOLDS):
        outputs.write_csv(THRESHOLDS, THRESHOLD_COLUMNS, thresholds, for_excel=True)
        outputs.write_csv(BANDS, BAND_COLUMNS, by_band, for_excel=True)
        print(f"summarise.py will use {outputs.folder / THRESHOLDS}. {BANDS} has the precision at each threshold.")


def rounded(bands: Bands, first: int) -> list[str]:
    estimate = bands.estimate(first)
    return [f"{value:.3f}" for value in estimate] if estimate else ["", "", ""]


def next_questions(sample: Sample, plan: Plan | None, count: int, is_named: bool) -> list[Question]:
    """First from all bands alike, and then from those that the threshold needs. A named class is always asked about."""
    if plan and sample.bands.answers.all():
        return sample.draw(plan.more, count)
    if plan or is_named:
        return sample.draw(sample.bands.evenly(count), count)
    return []


def card_of(question: Question, number: int, season: Season) -> dict[str, object]:
    """It does not show the confidence, which would sway the answer."""
    path = os.path.join(season.folder, question.file)
    channel = season.analysis.get("channel")
    rate, length = measure_audio(path, channel)
    start = float(question.start)
    end = min(float(question.end), start + LONGEST_HEARD)
    margin = max(0.0, min(SHORTEST_HEARD, season.analysis.get("window_seconds", 0)) - (end - start)) / 2
    first = max(0, round((start - margin) * rate))
    wave = auricle.read_audio(path, rate, first, min(length, round((end + margin) * rate)), channel)
    detail = f"{'/'.join(Path(question.file).parts[-2:])}, {start:.1f} to {end:.1f} s"
    if margin > 0.01:
        detail += f", which is {start - first / rate:.1f} s into this clip"
    return sound_card(wave, rate, f"{number}. {question.label}?", detail)


def ask(batch: Batch, season: Season, questions: list[Question], answers: dict[Question, str]) -> None:
    cards: dict[Question, dict[str, object]] = {}
    with progress_bar("Drawing", len(questions), "detection", transient=True) as bar:
        for question in questions:
            with batch.skipping(os.path.join(season.folder, question.file)):
                cards[question] = card_of(question, len(cards) + 1, season)
            bar.update()
    note = f"These were drawn at random, from low and high confidences. Move the download, {ANSWERS}, beside this page."
    rows = [list(map(to_cell, question)) for question in cards]
    earlier = [[*map(to_cell, question), answer] for question, answer in answers.items()]
    batch.outputs.write_text(PAGE, review_page("Is the label right?", note, [*cards.values()], COLUMNS, rows, earlier))
    if not batch.outputs.holds_foreign(QUESTIONS) or batch.outputs.overwrite:  # it may hold the answers themselves
        batch.outputs.write_csv(QUESTIONS, COLUMNS, ([*question, ""] for question in cards), for_excel=True)
    print(f"Open {season.folder / PAGE} to answer {len(cards)} detections.")


def main() -> None:
    options = parse_options()
    with assuming_encoding(options.encoding):
        season = Season.read(options.detections)
        downloads = sorted(season.folder.glob("answers*.csv"), key=os.path.getmtime)  # a browser numbers them
        answers = read_judgements(options.answers or downloads)
    spellings = Spellings(season.listened_for())
    named = list(dict.fromkeys(spellings.find(class_name(name), "--label") for name in options.label))
    detected = season.detected()
    if not detected or set(named) - set(detected):
        raise auricle.InputError(f"There is no detection of {min(set(named) - set(detected), default='any class')}.")
    asked_about = named or detected[: MOST_ON_A_PAGE // max(1, options.count)]
    if len(asked_about) * options.count > MOST_ON_A_PAGE:
        raise auricle.InputError(f"A page holds {MOST_ON_A_PAGE} questions. Lower --count, or name fewer classes.")
    if not named and len(asked_about) < len(detected):
        print(f"These are the {len(asked_about)} commonest of {len(detected)} classes. Choose others with --label.")

    by_label = season.detections.groupby("label", observed=True)
    labels = [label for label in detected if label in {*asked_about, *(each.label for each in answers)}]
    samples = [Sample(season, label, by_label.get_group(label), answers) for label in labels]
    if lost := len(answers) - sum(len(sample.answered) for sample in samples):
        auricle.log.warning("%d answers are about other detections than these, and are not counted.", lost)
    plans = {sample.label: sample.bands.plan(options.precision) for sample in samples}
    questions: list[Question] = []
    for sample in (each for each in samples if each.label in asked_about):
        questions += next_questions(sample, plans[sample.label], options.count, bool(named))
    with Batch(season.folder, options.overwrite) as batch:
        batch.outputs.check([PAGE, THRESHOLDS, BANDS])
        report(batch.outputs, samples, plans, options.precision, season.version())
        if questions:
            ask(batch, season, questions, answers)


if __name__ == "__main__":
    auricle.run_script(main)
