#!/usr/bin/env python3
"""Rank the places where a word or phrase is said, also those at which a draft would misspell it.

python recipes/ctc/find.py results/ctc/laptop/export recordings/ mwana --output=mwana.html

The first search of a folder runs the model over it. Later ones use what it stored.
"""

import argparse
import csv
import io
import json
from pathlib import Path

import platformdirs

import auricle
from auricle.data import derive_seed, find_files, measure_audio
from auricle.files import Outputs, shareable_path, to_cell
from auricle.inference import (
    Faults,
    InferenceOptions,
    Transcriber,
    add_inference_options,
    add_shared_options,
    load_for_command,
)
from auricle.reporting import review_page, sound_card
from auricle.text import read_vocabulary
from ctc.word_index import Hit, WordIndex, spelling_of

_FORMATS = ("html", "jsonl", "csv")
_MOST_ON_A_PAGE = 500
_HEARD_AROUND = 1.5  # seconds
_RATE = 16_000


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_inference_options(parser, recordings=1)
    parser.add_argument("word", nargs="+", help="a word, or the words of a phrase")
    parser.add_argument("--format", type=str.lower, choices=_FORMATS, help="default: that of --output, or html")
    parser.add_argument("--output", type=Path, help="the file to write (default: found.html for a page, else print)")
    parser.add_argument("--top", type=int, default=50, help="how many places (default: %(default)s)")
    parser.add_argument("--index_folder", type=Path, help="for the stored probabilities (default: your cache folder)")
    add_shared_options(parser, "num_threads", "overwrite")
    options = parser.parse_args()
    suffix = options.output and options.output.suffix[1:].lower()
    options.format = options.format or (suffix if suffix in _FORMATS else "html")
    if options.format == "html":
        options.output = options.output or Path("found.html")
    if options.top < 1 or (options.format == "html" and options.top > _MOST_ON_A_PAGE):
        parser.error(f"--top must be at least 1, and for a page at most {_MOST_ON_A_PAGE}")
    return options


def open_index(options: argparse.Namespace) -> WordIndex:
    """The model's weights are not loaded for this."""
    if (vocabulary := read_vocabulary(options.model, options.target_lang)) is None:
        raise auricle.InputError(f"{options.model} has no CTC head. Give a recogniser, such as an export of ctc.")
    version = auricle.Model(options.model, InferenceOptions.of(options)).version()
    home = options.index_folder or platformdirs.user_cache_path("auricle") / "find"
    return WordIndex(home / f"{derive_seed(ascii(version)):016x}", vocabulary, options.channel)


def page_of(phrase: str, hits: list[Hit], names: list[str], channel: int | None) -> str:
    cards = []
    for hit in hits:
        rate, length = measure_audio(hit.file, channel)
        start = max(0, round((hit.start - _HEARD_AROUND) * rate))
        stop = min(length, round((hit.end + _HEARD_AROUND) * rate))
        wave = auricle.read_audio(hit.file, _RATE, start, stop, channel)
        detail = f"at {hit.start // 60:.0f}:{hit.start % 60:04.1f}, score {hit.score:.2f}"
        cards.append(sound_card(wave, _RATE, Path(hit.file).name, detail, {"draft": hit.context}))
    rows = [[name, str(hit.start), str(hit.end), phrase] for name, hit in zip(names, hits, strict=True)]
    note = "The likeliest come first. Is it said in the middle of each?"
    return review_page(phrase, note, cards, ["file", "start_time", "end_time", "word", "answer"], rows, [])


def table_of(kind: str, hits: list[Hit]) -> str:
    if kind == "jsonl":
        return "".join(json.dumps(hit._asdict(), ensure_ascii=False) + "\n" for hit in hits)
    rows = ([to_cell(cell) if isinstance(cell, str) else cell for cell in hit] for hit in hits)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([Hit._fields, *rows])
    return text.getvalue()


def main() -> None:
    options = parse_options()
    phrase = " ".join(options.word)
    output = options.output
    outputs = output and Outputs(output.parent, options.overwrite)
    if outputs:
        outputs.check([output.name])
    paths = [path for path, _ in find_files(options.audio)]
    index = open_index(options)
    spelling_of(phrase, index.vocabulary)  # a word that cannot be written is refused before the long pass
    faults = Faults()
    if missing := index.missing(paths, faults):
        auricle.log.info(
            "Listening to %d recordings, once. What is heard goes to %s.", len(missing), index.store.folder
        )
        index.add(missing, load_for_command(Transcriber, "transcribe", options), faults)

    hits = index.search(phrase, [path for path in paths if path not in faults.paths], options.top)
    names = [shareable_path(hit.file, output.parent) if output else hit.file for hit in hits]
    if options.format == "html":
        text = page_of(phrase, hits, names, options.channel)
    else:
        text = table_of(options.format, [hit._replace(file=name) for hit, name in zip(hits, names, strict=True)])
    if outputs:
        outputs.write_text(output.name, text)
        auricle.log.info("Wrote %d places to %s.", len(hits), output)
    else:
        print(text, end="")
    faults.raise_if_any()


if __name__ == "__main__":
    auricle.run_script(main)
