"""Running a model in TensorFlow Lite for Microcontrollers, as it is built for this machine: with its plain kernels."""

import auricle

from ..arena import arena_bytes
from ..graph import Graph, Session, Tensors

_SPARE_BYTES = 2**22  # for its records of tensors and operators, and for kernels' scratch


def micro_session(graph: Graph) -> Session:
    runtime = auricle.import_extra("tflite_micro.python.tflite_micro.runtime", "micro")
    try:
        size = 2 * arena_bytes(graph) + _SPARE_BYTES
        interpreter = runtime.Interpreter.from_bytes(graph.to_bytes(), arena_size=size)
    except RuntimeError as error:
        raise auricle.InputError(
            f"tflite-micro cannot load {graph.path} ({error}); it may lack an operator. Use --runtime=litert."
        ) from None

    def run(batch: Tensors) -> list:
        for place, name in enumerate(graph.inputs):
            interpreter.set_input(batch[name], place)
        interpreter.invoke()
        return [interpreter.get_output(place) for place in range(len(graph.outputs))]

    return run
