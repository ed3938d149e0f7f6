#!/usr/bin/env python3
"""Count detections against the hours recorded: tables, histories for occupancy models, and a page of activity.

python recipes/classifier/summarise.py detections --by=site,date,hour
"""

import argparse
from pathlib import Path

import auricle
from auricle.data import Table
from auricle.files import assuming_encoding
from auricle.inference import Batch, add_shared_options
from classifier.data.labels import class_name
from classifier.published.species import Spellings
from classifier.scoring.thresholds import read_thresholds
from classifier.season.activity import PAGE, activity_page
from classifier.season.clock import parse_zone
from classifier.season.count_files import COUNTS, EFFORT, HISTORIES, PER_HOUR, write_counts, write_histories
from classifier.season.counts import GROUPINGS, Calendar, Counter
from classifier.season.tables import RECORDINGS, THRESHOLDS, Season

CLASSES = "classes.csv"
CLASS_COLUMNS = ("class", "threshold", "detections", "sites", "precision", "low", "high", "review")
Reviews = dict[str, dict[str, str]]  # the rows of review.py's table, by class


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("detections", type=Path, help="the folder that predict.py wrote")
    add("--by", default="site,date", help=f"some of {', '.join(GROUPINGS)} (default: site,date)")
    add("--label", action="append", default=[], help="a class to count; may be repeated (default: all that were found)")
    add("--thresholds", type=Path, help=f"a table with one for each class (default: review.py's {THRESHOLDS})")
    add("--threshold", type=float, help="for classes that have none there (default: the one that predict.py had)")
    add("--occasion_days", type=int, default=1, help="days in each occasion of a detection history (default: 1)")
    add("--timezone", type=parse_zone, help="to count in, as Europe/Lisbon or UTC-4 (default: each recorder's own)")
    add("--recorder_zone", type=parse_zone, help="that of recordings whose start names none")
    add("--day_starts", type=int, default=0, help="the hour at which a date begins; 12 keeps nights whole (default: 0)")
    add("--output_folder", type=Path, help="default: summary, in the folder of the detections")
    add_shared_options(parser, "encoding", "overwrite")
    options = parser.parse_args()
    options.by = list(dict.fromkeys(options.by.lower().replace(",", " ").split()))
    for is_sound, cure in (
        (options.by and set(options.by) <= set(GROUPINGS), f"--by takes some of {', '.join(GROUPINGS)}"),
        (0 <= (options.threshold or 0) <= 1, "--threshold runs from 0 to 1"),
        (1 <= options.occasion_days <= 366, "--occasion_days runs from 1 to 366"),
        (0 <= options.day_starts <= 23, "--day_starts runs from 0 to 23"),
    ):
        if not is_sound:
            parser.error(cure)
    return options


def read_reviews(season: Season, given: Path | None) -> tuple[dict[str, float], Reviews]:
    """The classes' own thresholds, and what the review found if they come from a review of these detections."""
    path = given or season.folder / THRESHOLDS
    if not given and not path.is_file():
        return {}, {}
    rows = {class_name(cells.get("class", "")): cells for _, cells in Table(path, ["class", "threshold"])}
    version = season.version()
    reviews = {label: cells for label, cells in rows.items() if cells.get("of_detections") == version}
    if not given and any(cells.get("of_detections", version) != version for cells in rows.values()):
        raise auricle.InputError(
            f"The detections have changed since {path} was written. Run review.py again. To use it all the same, "
            "name it with --thresholds."
        )
    spellings = Spellings(season.listened_for())
    own = {spellings.find(name, str(path)): value for name, value in read_thresholds(path, "label").items()}
    return own, reviews


def choose_thresholds(season: Season, own: dict[str, float], options: argparse.Namespace) -> dict[str, float]:
    """Of each class that is to be counted."""
    spellings = Spellings(season.listened_for())
    chosen = {}
    for label in [spellings.find(class_name(name), "--label") for name in options.label] or season.detected():
        lowest = season.lowest_confidence(label)
        threshold = own.get(label, lowest if options.threshold is None else options.threshold)
        if threshold < lowest:
            raise auricle.InputError(
                f"'{label}' was reported only from {lowest:g} on, so it cannot be counted from {threshold:g}. Raise "
                "the threshold, or run predict.py with a lower one."
            )
        chosen[label] = threshold
    return chosen


def class_rows(counter: Counter, thresholds: dict[str, float], reviews: Reviews) -> list[dict[str, object]]:
    """A precision is given only for the threshold that it was measured at."""
    rows = []
    for (label, threshold), counts in zip(thresholds.items(), counter.tally(["site"]).counts.T, strict=True):
        review = reviews.get(label, {})
        is_measured = review.get("measured_from") == f"{threshold:g}"
        interval = [review[name] if is_measured else "" for name in ("precision", "low", "high")]
        cells = [label, threshold, int(counts.sum()), int((counts > 0).sum()), *interval, review.get("note", "none")]
        rows.append(dict(zip(CLASS_COLUMNS, cells, strict=True)))
    return rows


def notes_on(season: Season, counter: Counter, options: argparse.Namespace) -> list[str]:
    recordings = season.recordings[season.recordings["seconds"] > 0]
    notes = [f"{recordings['seconds'].sum() / 3600:,.2f} hours in {len(recordings):,} recordings."]
    if unit := season.analysis.get("detection"):
        notes.append(f"A detection is {unit}.")
    if not counter.undated:
        notes.append(f"Times are in {options.timezone or ' and '.join(counter.zones())}.")
    if options.day_starts:
        notes.append(f"A date begins at {options.day_starts}:00.")
    return [*notes, season.analysis.get("licence", "")]


def doubts_on(season: Season, counter: Counter, unchecked: list[str], options: argparse.Namespace) -> list[str]:
    doubts = []
    if unchecked:
        doubts.append(
            f"{len(unchecked)} of the {len(counter.classes)} classes have no threshold from a review, such as "
            f"{unchecked[0]}. Their counts may be mostly false alarms: run `auricle classifier review`."
        )
    if counter.undated:
        doubts.append(f"{len(counter.undated)} recordings have no Start in {RECORDINGS}, so there are no histories.")
    elif len(counter.zones()) > 1 and not options.timezone:
        doubts.append("The recorders' clocks are in several zones, so their hours differ. Choose one with --timezone.")
    if count := counter.overlapping():
        doubts.append(
            f"{count} recordings overlap another of their site in time. If they are copies, they count twice."
        )
    seconds = season.recordings["seconds"]
    if len(dead := season.recordings["file"][(season.recordings["silent"] > 0.9 * seconds) & (seconds > 0)]):
        doubts.append(
            f"{len(dead)} recordings hold next to no signal, such as {dead.iloc[0]}. They count as recorded. If the "
            f"microphone had failed, set their Seconds to 0 in {RECORDINGS}."
        )
    return doubts


def main() -> None:
    options = parse_options()
    with assuming_encoding(options.encoding):
        season = Season.read(options.detections)
        own, reviews = read_reviews(season, options.thresholds)
    thresholds = choose_thresholds(season, own, options)
    counter = Counter(season, thresholds, Calendar(options.timezone, options.recorder_zone, options.day_starts))
    tally = counter.tally(options.by)
    classes = class_rows(counter, thresholds, reviews)
    notes = notes_on(season, counter, options)
    doubts = doubts_on(season, counter, [label for label in thresholds if label not in own], options)

    with Batch(options.output_folder or season.folder / "summary", options.overwrite) as batch:
        outputs = batch.outputs
        outputs.check([COUNTS, PER_HOUR, HISTORIES, EFFORT, CLASSES, PAGE])
        if counter.undated:
            for outdated in filter(outputs.holds_own, (HISTORIES, EFFORT)):
                (outputs.folder / outdated).unlink()
        else:
            write_histories(outputs, counter, options.occasion_days)
        write_counts(outputs, tally, counter.classes)
        outputs.write_csv(CLASSES, CLASS_COLUMNS, (row.values() for row in classes), for_excel=True)
        outputs.write_text(PAGE, activity_page(counter, classes, notes, doubts))
    for doubt in doubts:
        auricle.log.warning(doubt)
    print(*filter(None, notes), f"Counted {tally.counts.sum():,} detections. Open {outputs.folder / PAGE}.")


if __name__ == "__main__":
    auricle.run_script(main)
