#!/usr/bin/env python3
"""Find more of a sound in a folder of recordings, and write a page on which to say which hits are right.

python recipes/classifier/search.py openai/whisper-tiny season/ --like=owl.wav
python recipes/classifier/search.py results/classifier/embedder season/ --label=owl --doubtful --answers=answers.csv
"""

import argparse
import os
import time
from datetime import timedelta
from pathlib import Path

import auricle
from auricle.data import find_files
from auricle.files import assuming_encoding, to_cell
from auricle.inference import Batch, add_shared_options
from auricle.reporting import progress_bar, review_page, sound_card
from classifier.answers import COLUMNS, Window, read_answers
from classifier.data.labels import class_name
from classifier.frozen.embedder import USUAL_FOLDER, Embedder
from classifier.frozen.known import licence_notice
from classifier.frozen.store import Store
from classifier.search import Archive, Hit, Query, example_windows, likeness, row_of
from classifier.season.clock import recording_start
from classifier.start import open_start

MOST_HITS = 1000
Answers = dict[tuple[Window, str], str]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("model", help="a classifier's export or run, a speech encoder, or an ONNX or TFLite file")
    add("audio", nargs="+", help="folders, or audio files")
    add("--like", action="append", default=[], help="an example: a clip, or FILE@12.5-15 in seconds; may be repeated")
    add("--label", help="the class asked about (default: the example's name); with no --like, one that MODEL has")
    add("--doubtful", action="store_true", help="the windows that the trained class is least sure about")
    add("--answers", action="append", default=[], type=Path, help="earlier ones: they are handed on, not asked again")
    add("--count", type=int, default=50, help=f"hits on the page, up to {MOST_HITS} (default: 50)")
    add("--random", type=int, help="how many of those are drawn at random (default: a fifth)")
    add("--output", type=Path, default=Path("review.html"), help="default: review.html, with review.csv beside it")
    add("--overlap", type=float, default=0.0, help="seconds that windows share (default: 0)")
    add("--embedding_folder", help=f"where embeddings are kept (default: {USUAL_FOLDER})")
    add(
        "--embedding_tensor", help="in a file: the embedding (default: the output so called, or the last layer's input)"
    )
    add("--embedder_rate", type=int, help="the sample rate of a file that is not BirdNET, Perch or an export")
    add("--embedder_layer", type=int, help="of a speech encoder (default: its output)")
    add("--window_seconds", type=float, help="for a model that takes any length (default: 5)")
    add_shared_options(parser, "channel", "device", "encoding", "num_threads", "overwrite")
    options = parser.parse_args()
    options.random = options.count // 5 if options.random is None else options.random
    options.label = class_name(options.label or (options.like and Path(options.like[0].split("@")[0]).stem) or "")
    for is_sound, cure in (
        (options.label, "give an example with --like, or a trained class with --label"),
        (not (options.doubtful and options.like), "--doubtful is for a trained class: leave --like out"),
        (1 <= options.count <= MOST_HITS, f"--count runs from 1 to {MOST_HITS}"),
        (0 <= options.random <= options.count, "--random runs from 0 to --count"),
        (options.output.suffix.lower() in (".html", ".htm"), "--output must end in .html"),
        (options.embedder_rate is None or 1000 <= options.embedder_rate <= 500000, "--embedder_rate is 1000 to 500000"),
        ((options.embedder_layer or 0) >= 0, "--embedder_layer starts at 0"),
        (options.window_seconds is None or 0.1 <= options.window_seconds <= 600, "--window_seconds is 0.1 to 600"),
    ):
        if not is_sound:
            parser.error(cure)
    return options


def open_store(options: argparse.Namespace) -> Store:
    named = options.embedding_tensor, options.embedder_rate, options.embedder_layer, options.embedding_folder
    frozen = Embedder(options.model, *named, options.window_seconds or Embedder.seconds, options.device).open()
    if options.window_seconds and abs(options.window_seconds - frozen.seconds) > 1e-3:
        raise auricle.InputError(f"{options.model} takes {frozen.seconds:g} s at a time. Leave --window_seconds out.")
    if not 0 <= options.overlap <= 0.9 * frozen.seconds:
        raise auricle.InputError(f"--overlap runs from 0 to {0.9 * frozen.seconds:g} s, nine tenths of a window.")
    return Store(frozen, options.channel)


def trained_class(options: argparse.Namespace) -> Query:
    if (start := open_start(options.model)) is None or options.embedding_tensor:
        raise auricle.InputError(
            "Without --like, the model must be a classifier's run or export, with its own embedding and its "
            "heads.safetensors. Give an example with --like. An older run gets that file from --mode=export."
        )
    if (layer := start.layer("label", options.label)) is None:
        known = "; ".join(list(start.classes("label"))[:30])
        raise auricle.InputError(f"{options.model} has no class '{options.label}'. Give --like, or one of: {known}.")
    return Query(layer[0].numpy(), float(layer[1]), options.doubtful)


def card_of(hit: Hit, title: str, store: Store, measure: str) -> dict[str, object]:
    path, span = hit.window
    details = [f"{span.start / 1000:.1f} to {span.stop / 1000:.1f} s"]
    if began := recording_start(path):
        details.append(f"{began + timedelta(milliseconds=span.start):%Y-%m-%d %H:%M:%S}")
    details.append(f"{measure} {hit.score:.3f}")
    details += [hit.remark] if hit.remark else []
    return sound_card(store.wave(path, span), store.frozen.sample_rate, title, ", ".join(details))


def page_of(hits: list[Hit], archive: Archive, answers: Answers, options: argparse.Namespace) -> str:
    measure = "likeness" if options.like else "confidence"
    cards = []
    with progress_bar("Drawing", len(hits), "window", transient=True) as bar:
        for rank, hit in enumerate(hits, 1):
            name = archive.names.get(hit.window.path) or os.path.basename(hit.window.path)
            cards.append(card_of(hit, f"{rank}. {name}", archive.store, measure))
            bar.update()
    order = "most like the example" if options.like else "most in doubt" if options.doubtful else "most certain"
    note = f"Of {len(archive):,} windows, those {order} come first."
    if answers:
        note += f" The download also holds your {len(answers):,} earlier answers."
    note = f"{note} {licence_notice(archive.store.frozen.origin)}".strip()
    folder = options.output.parent
    rows = [list(map(to_cell, hit.window.cells(options.label, folder))) for hit in hits]
    earlier = [[*map(to_cell, window.cells(label, folder)), answer] for (window, label), answer in answers.items()]
    return review_page(f"Do you hear {options.label}?", note, cards, COLUMNS, rows, earlier)


def search(options: argparse.Namespace, batch: Batch) -> None:
    files = find_files(options.audio)
    outputs = batch.outputs
    table = options.output.with_suffix(".csv")
    outputs.check([options.output.name, table.name])
    with assuming_encoding(options.encoding):
        answers = read_answers(options.answers, outputs.folder)
    answered = {window: answer for (window, label), answer in answers.items() if label == options.label}
    if answers and not answered:
        auricle.log.warning("None of the earlier answers is about '%s'. Is --label spelt as it was?", options.label)

    query = None if options.like else trained_class(options)
    store = open_store(options)
    examples = [window for given in options.like for window in example_windows(store, given)]
    query = query or likeness(store, [*examples, *(window for window in answered if answered[window] == "yes")])
    hop = store.window - round(1000 * options.overlap)
    archive = Archive(store, files, hop, batch)

    began = time.monotonic()
    hits = archive.search(query, options.count - options.random, options.random, [*answered, *examples])
    print(f"Embedded {store.embedded:,} new windows, and ranked {len(archive):,} in {time.monotonic() - began:.2f} s.")
    # The examples are asked about too, so that they are trained on.
    unanswered = [window for window in dict.fromkeys(examples) if window not in answered]
    hits = [Hit(window, query.score(store, row_of(store, window)), "your example") for window in unanswered] + hits
    outputs.write_text(options.output.name, page_of(hits, archive, answers, options))
    rows = ([*hit.window.cells(options.label, outputs.folder), "", round(hit.score, 4)] for hit in hits)
    outputs.write_csv(table.name, [*COLUMNS, "score"], rows)
    print(f"Open {options.output} to answer the {len(hits)} windows on it.")


def main() -> None:
    options = parse_options()
    with Batch(options.output.parent, options.overwrite) as batch:
        search(options, batch)


if __name__ == "__main__":
    auricle.run_script(main)
