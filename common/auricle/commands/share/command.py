"""`auricle share RUN --output=page.html`: a recogniser as one page, which needs no network, server or Python."""

import argparse
import logging
from pathlib import Path

from auricle.commands.share.about import licences_of, score_of
from auricle.commands.share.bundle import page_text
from auricle.commands.share.runtime import runtime_files
from auricle.errors import InputError
from auricle.export.onnx.conversion import require_onnx
from auricle.export.pretrained import fetch_model
from auricle.files.ownership import Outputs
from auricle.inference.loading import open_model
from auricle.inference.options import InferenceOptions
from auricle.inference.scripts import add_shared_options
from auricle.inference.search import LM_OFF, Search
from auricle.inference.speech import Transcriber
from auricle.systems import command_line

log = logging.getLogger(__name__)

_BYTES_PER_WEIGHT = 2.5  # fp16, gzipped, in base64
_RUNTIME_MEGABYTES = 7
_MOST_MEGABYTES = 500  # a browser holds no longer text


def share(arguments: list[str]) -> None:
    options = _parse(arguments)
    outputs = Outputs(options.output.parent, options.overwrite)
    outputs.check([options.output.name])
    require_onnx()
    model = _open(options)
    own = Search().for_model(options.run)
    search = Search() if options.lm == LM_OFF else own
    runtime = runtime_files(options.npm_registry)

    log.info("Converting the model.")
    card = fetch_model(options.run) / "README.md"
    score = score_of(card, has_language_model=bool(search.lm), lacks_its_own=search != own)
    licences = licences_of(card, has_language_model=bool(search.lm))
    page = page_text(model, search, runtime, title=options.title, score=score, licences=licences)
    megabytes = len(page.encode(errors="replace")) / 1e6
    if megabytes > options.max_megabytes:
        raise InputError(
            f"With its language model, the page would take {megabytes:,.0f} MB, and --max_megabytes is "
            f"{options.max_megabytes:g}. Raise that, or leave the language model out with --lm=off."
        )
    outputs.write_text(options.output.name, page)
    log.info("Wrote %s (%.1f MB). It says:\n  %s", options.output, megabytes, "\n  ".join([*score, *licences]))


def _parse(arguments: list[str]) -> argparse.Namespace:
    about = "Write a recogniser as one page, in which a colleague transcribes and corrects recordings with no network."
    parser = argparse.ArgumentParser("auricle share", description=about)
    parser.add_argument("run", help="a ctc run, its export folder, or a hub name")
    parser.add_argument("--output", type=Path, default=Path("recogniser.html"), help="default: recogniser.html")
    parser.add_argument("--title", default="Speech recogniser", help="the page's heading (default: %(default)s)")
    parser.add_argument("--lm", choices=[LM_OFF], help="leave out the language model, which holds training phrases")
    parser.add_argument("--max_megabytes", type=float, default=100.0, help="refuse a larger page (default: 100)")
    parser.add_argument("--npm_registry", help="where onnxruntime-web comes from (default: as your npm settings say)")
    add_shared_options(parser, "overwrite")
    options = parser.parse_args(arguments)
    if not 0 < options.max_megabytes <= _MOST_MEGABYTES:
        parser.error(f"--max_megabytes must be above 0, and at most {_MOST_MEGABYTES}")
    if options.output.suffix.lower() not in (".html", ".htm"):
        parser.error("--output must end in .html, or a browser will not open it")
    return options


def _open(options: argparse.Namespace) -> Transcriber:
    files = [path for folder in ("", "export") for path in Path(options.run, folder).glob("model*.safetensors")]
    stored = sum(path.stat().st_size for path in files)
    _check_size(stored // 4, options)  # before a large model is loaded; an adapter's base shows only afterwards
    model = open_model(options.run, InferenceOptions(device="cpu"))
    if not isinstance(model, Transcriber):
        model.refuse("be shared as a page")
    _check_size(sum(weight.numel() for weight in model.encoder.model.parameters()), options)
    return model


def _check_size(weights: int, options: argparse.Namespace) -> None:
    megabytes = _RUNTIME_MEGABYTES + weights * _BYTES_PER_WEIGHT / 1e6
    if megabytes <= options.max_megabytes:
        return
    teach = ["auricle", "hubert", "hparams/small.yaml", f"--teacher={options.run}", "--data_folder=/my/audio"]
    raise InputError(
        f"The page of {options.run} would take about {megabytes:,.0f} MB, and --max_megabytes is "
        f"{options.max_megabytes:g}. Let it teach a small model on your audio, and share that:\n"
        f"  {command_line(teach)} --output_folder=student\n"
        "  auricle ctc hparams/small.yaml --init_from=student --data_folder=/my/labelled --lm=auto "
        "--output_folder=small\n"
        "  auricle share small"
    )
