#!/usr/bin/env python3
"""Find the oddest moments in a folder of recordings, and write a page on which to hear and label them.

python recipes/diffusion/odd.py season/
python recipes/diffusion/odd.py last_night/ --ordinary earlier_nights/

It needs no training. The page's answers are a table for the classifier's --train_csv.
"""

import argparse
from pathlib import Path

import auricle
from auricle.data import derive_rng, find_files
from auricle.files import shareable_path, to_cell
from auricle.inference import Batch, add_shared_options
from auricle.reporting import progress_bar, review_page, sound_card
from diffusion.frames import Frames, add_encoder_options
from diffusion.neighbours import Ranking, rank, spread

MOST_SHOWN = 1000
PLACE_COLUMNS = ("file", "start_time", "end_time")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("audio", nargs="+", help="folders, or audio files")
    add("--ordinary", nargs="+", help="folders or files of usual sounds (default: the audio itself, so odd is rare)")
    add("--label", default="odd", help="the class that a yes gives a window (default: odd)")
    add("--count", type=int, default=50, help=f"windows on the page, up to {MOST_SHOWN} (default: 50)")
    add("--random", type=int, help="how many of those are drawn at random, to label the usual too (default: a fifth)")
    add("--output", type=Path, default=Path("odd.html"), help="default: odd.html, with all scores in odd.csv")
    add_encoder_options(parser)
    add_shared_options(parser, "channel", "device", "num_threads", "overwrite")
    options = parser.parse_args()
    options.random = options.count // 5 if options.random is None else options.random
    for is_sound, cure in (
        (options.label.strip() and ";" not in options.label, "--label must name one class, with no ; in it"),
        (1 <= options.count <= MOST_SHOWN, f"--count runs from 1 to {MOST_SHOWN}"),
        (0 <= options.random <= options.count, "--random runs from 0 to --count"),
        (options.output.suffix.lower() in (".html", ".htm"), "--output must end in .html"),
    ):
        if not is_sound:
            parser.error(cure)
    return options


def place_of(window: auricle.Clip, folder: Path) -> list[str]:
    """For a page or table that lies in `folder`."""
    start = window.start / window.rate
    return [shareable_path(window.path, folder), f"{start:.3f}", f"{start + window.duration:.3f}"]


def page_of(windows: list[auricle.Clip], ranking: Ranking, names: dict[str, str], options: argparse.Namespace) -> str:
    oddest = spread(ranking, options.count - options.random)
    others = [place for place in derive_rng("usual").permutation(len(windows)).tolist() if place not in oddest]
    shown = [*oddest, *others[: options.random]]
    cards = []
    for number, place in enumerate(progress_bar("Drawing", len(shown), "window", transient=True, iterable=shown), 1):
        window = windows[place]
        start = window.start / window.rate
        detail = f"{start:.1f} to {start + window.duration:.1f} s, oddness {ranking.oddness[place]:.2f}"
        detail += "" if number <= len(oddest) else ", drawn at random"
        rate = round(window.rate)
        cards.append(sound_card(window.read(rate), rate, f"{number}. {names[window.path]}", detail))
    note = (
        f"Of {len(windows):,} windows, the oddest come first, and those like an earlier one are passed over. "
        f"A yes gives a window the class '{options.label}', and a no says that it lacks it."
    )
    rows = [list(map(to_cell, [*place_of(windows[place], options.output.parent), options.label])) for place in shown]
    return review_page(f"Is this {options.label}?", note, cards, (*PLACE_COLUMNS, "label", "answer"), rows, [])


def main() -> None:
    options = parse_options()
    table = options.output.with_suffix(".csv")
    with Batch(options.output.parent, options.overwrite) as batch:
        batch.outputs.check([options.output.name, table.name])
        names = dict(find_files(options.audio))
        ordinary_files = [path for path, _ in find_files(options.ordinary)] if options.ordinary else []
        frames = Frames.of(options)
        ordinary = frames.hear(ordinary_files, batch) if ordinary_files else None
        heard = frames.hear(list(names), batch)
        if not heard.windows:
            return  # the batch tells of the files
        ranking = rank(heard, ordinary)

        rows = (
            [*place_of(heard.windows[place], table.parent), round(float(ranking.oddness[place]), 4)]
            for place in (-ranking.oddness).argsort(kind="stable")
        )
        batch.outputs.write_csv(table.name, (*PLACE_COLUMNS, "oddness"), rows, for_excel=True)
        batch.outputs.write_text(options.output.name, page_of(heard.windows, ranking, names, options))
        print(f"Open {options.output} to hear the oddest of {len(heard.windows):,} windows. All are in {table}.")


if __name__ == "__main__":
    auricle.run_script(main)
