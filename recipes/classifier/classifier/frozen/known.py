"""Published models that are known by their shapes, since their files say neither their rate nor their licence."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from auricle.export import Network, open_network

NON_COMMERCIAL = "cc-by-nc-sa-4.0"


class Known(NamedTuple):
    name: str
    sample_rate: int
    samples: int
    classes: int
    activation: str  # from its output to confidences
    licence: str  # as model hubs spell it
    has_label_header: bool = False  # its label file starts with the name of the list


KNOWN = (
    Known("BirdNET V2.4", 48000, 144000, 6522, "sigmoid", NON_COMMERCIAL),
    Known("Perch 1", 32000, 160000, 10932, "sigmoid", "apache-2.0", has_label_header=True),
    Known("Perch 2", 32000, 160000, 14795, "softmax", "apache-2.0", has_label_header=True),
)


def open_published(path: Path, threads: int, device: str) -> Network:
    """Someone's ONNX or TFLite file, in its fastest form."""
    network = open_network(path, threads, device)
    if network.suffix != ".tflite":
        return network
    from auricle.export.tflite import with_folded_front_end  # it needs an extra

    return with_folded_front_end(network)


def recognise(network: Network) -> Known | None:
    """By the length of its window together with the number of its classes."""
    candidates = [each for each in KNOWN if each.samples == network.samples]
    if not candidates:
        return None
    try:
        outputs = network.run_all(network.outputs, np.zeros((1, candidates[0].samples), np.float32))
    except RuntimeError:  # LiteRT lacks an operator, and a part of the model may still serve as an embedder
        return None
    return next((each for each in candidates if each.classes in [values.size for values in outputs]), None)


def licence_of(name: str | None) -> str | None:
    return next((each.licence for each in KNOWN if each.name == name), None)


def licence_notice(name: str | None) -> str:
    """What must be said with all that is built on the model of that name. It is empty for most."""
    if licence_of(name) != NON_COMMERCIAL:
        return ""
    return f"This is built on {name}, whose licence, CC BY-NC-SA 4.0, allows no commercial use."
