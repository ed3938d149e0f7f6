"""A float TFLite model in int8, by the quantiser of LiteRT's own converter."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from auricle.errors import InputError, import_extra
from auricle.export.tflite.editor import Editor
from auricle.export.tflite.flatbuffer import ABSENT, kind_of, pack, unpack

_runtime: Any = import_extra("ai_edge_litert.interpreter", "tflite")
_calibration: Any = import_extra("ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper", "tflite")

_FLOAT32 = np.dtype(np.float32).num
_INT8 = np.dtype(np.int8).num
_INT32 = np.dtype(np.int32).num


def tflite_in_int8(content: bytes, batches: Iterable[Sequence[np.ndarray]]) -> bytes:
    """With the ranges that it has on the `batches`, each of which has an array for each input.

    Inputs, outputs, signatures and metadata stay as they were. What comes before the first two-dimensional
    convolution stays in floats, as a spectrogram would not survive 8 bits. So do operators that have no int8 form.
    """
    model = unpack(content)
    if len(model.subgraphs) > 1:
        raise InputError("A TFLite model with loops, branches or several signatures cannot be made int8. Keep floats.")
    main = model.subgraphs[0]
    front = _front_end(model)
    body = [index for index in range(len(main.operators)) if index not in front]
    before = {*main.inputs, *(place for index in front for place in main.operators[index].outputs)}
    starts = sorted(before & {place for index in body for place in main.operators[index].inputs or []})
    ends = [place for place in main.outputs if place not in before]

    if front:
        batches = _outputs_of(_part(model, front, main.inputs, starts), batches)
    else:
        batches = ([batch[main.inputs.index(place)] for place in starts] for batch in batches)
    quantised = unpack(_quantised(_part(model, body, starts, ends), batches))
    editor = Editor(model)
    editor.replace(body, [])
    editor.places.append(_grafted(editor, quantised, [*starts, *ends]))
    return pack(editor.finished(), content)


def _front_end(model: Any) -> set[int]:
    """The operators that compute the input of the first convolution over two axes."""
    main = model.subgraphs[0]

    def is_first(operator: Any) -> bool:
        if kind_of(model.operatorCodes[operator.opcodeIndex]) not in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            return False
        picture = main.tensors[operator.inputs[0]]
        return 1 not in (picture.shapeSignature or picture.shape)[1:3]

    first = next(filter(is_first, main.operators), None)
    needed = {first.inputs[0]} if first else set()
    front = set()
    for index, operator in reversed(list(enumerate(main.operators))):
        if not needed.isdisjoint(operator.outputs or []):
            front.add(index)
            needed.update(operator.inputs or [])
    return front


def _part(model: Any, indices: Iterable[int], inputs: list[int], outputs: list[int]) -> bytes:
    """These operators, as a model of their own."""
    editor = Editor(model)
    editor.places = [editor.places[index] for index in sorted(indices)]
    editor.main.inputs = inputs
    editor.main.outputs = outputs
    editor.model.signatureDefs = editor.model.metadata = editor.model.metadataBuffer = None
    return pack(editor.finished())


def _outputs_of(content: bytes, batches: Iterable[Sequence[np.ndarray]]) -> Iterable[list[np.ndarray]]:
    interpreter = _runtime.Interpreter(model_content=content, num_threads=1)
    interpreter.allocate_tensors()
    for batch in batches:
        for details, values in zip(interpreter.get_input_details(), batch, strict=True):
            interpreter.set_tensor(details["index"], values)
        interpreter.invoke()
        yield [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def _quantised(content: bytes, batches: Iterable[Sequence[np.ndarray]]) -> bytes:
    try:
        calibrator = _calibration.CalibrationWrapper(content, [], [])
        for number, batch in enumerate(batches):
            if not number:
                calibrator.Prepare([list(values.shape) for values in batch])
            calibrator.FeedTensor(list(batch))
        return calibrator.QuantizeModel(_FLOAT32, _FLOAT32, True, _INT8, _INT32, False, True)
    except (RuntimeError, ValueError) as error:
        problem = " ".join(str(error).split())[:300]
        raise InputError(
            f"LiteRT cannot make the model int8 ({problem}). Give it in float32, or keep floats."
        ) from None


def _grafted(editor: Editor, part: Any, ends: list[int]) -> list[Any]:
    """The operators of a `part` that is brought into the edited model. Its inputs and outputs become those `ends`."""
    graph = part.subgraphs[0]
    moved = dict(zip([*graph.inputs, *graph.outputs], ends, strict=True)) | {ABSENT: ABSENT}
    first_buffer = len(editor.model.buffers)
    editor.model.buffers += part.buffers
    names_of_ends = {_short_name(editor.tensors[place]) for place in ends}
    for place, tensor in enumerate(graph.tensors):
        if place not in moved:
            moved[place] = len(editor.tensors)
            editor.tensors.append(tensor)
            tensor.buffer += first_buffer if tensor.buffer else 0
            if _short_name(tensor) in names_of_ends:
                tensor.name = b"int8/" + (tensor.name or b"")

    operators = []
    for operator in map(copy.copy, graph.operators):
        code = part.operatorCodes[operator.opcodeIndex]
        operator.opcodeIndex = editor.code_of(kind_of(code), code.version)
        operator.inputs = [moved[place] for place in operator.inputs]
        operator.outputs = [moved[place] for place in operator.outputs]
        operator.intermediates = [moved[place] for place in operator.intermediates or []] or None
        operators.append(operator)
    return operators


def _short_name(tensor: Any) -> bytes:
    """The converter joins the names of all that it fused with `;`."""
    return (tensor.name or b"").partition(b";")[0]
