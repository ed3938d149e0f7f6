"""Changing a copy of a TFLite model's first subgraph: its operators, and the tensors and weights that go with them."""

import copy
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from auricle.export.tflite.flatbuffer import ABSENT, TYPE_CODES, kind_of, schema

_LAST_SHORT_CODE = 127  # old runtimes read an operator's code from a field of one byte


class Editor:
    """Changes a copy of a model. Tensors keep their numbers, and operators their places, until `finished`."""

    def __init__(self, model: Any) -> None:
        self.model = copy.copy(model)
        self.model.subgraphs = [copy.copy(each) for each in model.subgraphs]
        self.model.buffers = list(model.buffers)
        self.model.operatorCodes = list(model.operatorCodes)
        self.main = self.model.subgraphs[0]
        self.tensors = list(self.main.tensors)
        self.places = [[operator] for operator in self.main.operators]  # what stands where each operator stood

    def add_tensor(self, name: str, shape: Sequence[int], dtype: Any, values: np.ndarray | None = None) -> int:
        tensor = schema.TensorT(list(shape), TYPE_CODES[np.dtype(dtype)], 0, name.encode(), hasRank=True)
        if values is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def operator(self, kind: str, version: int, inputs: list[int], output: int, options: Any = None) -> Any:
        options_type = getattr(schema.BuiltinOptions, type(options).__name__.removesuffix("T")) if options else 0
        return schema.OperatorT(self.code_of(kind, version), inputs, [output], options_type, options)

    def code_of(self, kind: str, version: int) -> int:
        """Its place in the model's list of operators, to which it is added if it is new."""
        codes = self.model.operatorCodes
        known = [(kind_of(code), code.version) for code in codes]
        if (kind, version) not in known:
            number = getattr(schema.BuiltinOperator, kind)
            codes.append(schema.OperatorCodeT(min(number, _LAST_SHORT_CODE), None, version, number))
            known.append((kind, version))
        return known.index((kind, version))

    def replace(self, indices: Sequence[int], operators: list[Any]) -> None:
        for index in indices:
            self.places[index] = operators if index == max(indices) else []

    def keep_what_makes(self, tensor: int) -> None:
        """Drop the operators that it does not depend on. One with no output sets a variable, and stays."""
        needed = {tensor}
        for index in reversed(range(len(self.places))):
            (operator,) = self.places[index]
            if not operator.outputs or not needed.isdisjoint(operator.outputs):
                needed.update(operator.inputs or [])
            else:
                self.places[index] = []
        self.model.metadata = self.model.metadataBuffer = None  # they describe outputs that are gone

    def keep_only(self, indices: Sequence[int], start: int, end: int) -> None:
        """These operators, and those that make their weights, become the whole model."""
        needed = {place for index in indices for place in self.places[index][0].inputs} - {start}
        for index in reversed(range(len(self.places))):
            (operator,) = self.places[index]
            if index in indices or not needed.isdisjoint(operator.outputs or []):
                needed.update(set(operator.inputs or []) - {start})
            else:
                self.places[index] = []
        self.main.inputs = [start]
        self.main.outputs = [end]
        self.model.signatureDefs = self.model.metadata = None

    def finished(self, constant_operators: Collection[int] = ()) -> Any:
        """The model, without what is no longer used. Of the operators, only those that make constants can be such."""
        needed = set(self.main.outputs)
        operators = list[Any]()
        for index in reversed(range(len(self.places))):
            for operator in reversed(self.places[index]):
                if index not in constant_operators or not needed.isdisjoint(operator.outputs):
                    needed.update(operator.inputs or [])
                    operators.insert(0, operator)
        self.main.operators = operators
        for subgraph in self.model.subgraphs:
            subgraph.operators = [copy.copy(operator) for operator in subgraph.operators]
        self._drop_tensors()
        self._drop_weights()
        self._drop_operator_codes()
        return self.model

    def _drop_tensors(self) -> None:
        main = self.main
        lists = ("inputs", "outputs", "intermediates")
        users = [(part, name) for part in (main, *main.operators) for name in lists if getattr(part, name, None)]
        kept = sorted({place for part, name in users for place in getattr(part, name)} - {ABSENT})
        moved = {old: new for new, old in enumerate(kept)} | {ABSENT: ABSENT}
        main.tensors = [self.tensors[place] for place in kept]
        for part, name in users:
            setattr(part, name, [moved[place] for place in getattr(part, name)])
        self.model.signatureDefs = copy.deepcopy(self.model.signatureDefs)
        for signature in self.model.signatureDefs or []:
            for entry in (*signature.inputs, *signature.outputs) if signature.subgraphIndex == 0 else ():
                entry.tensorIndex = moved[entry.tensorIndex]

    def _drop_weights(self) -> None:
        """Their buffers stay, empty, so that the others keep their numbers."""
        model = self.model
        used = {tensor.buffer for subgraph in model.subgraphs for tensor in subgraph.tensors}
        used |= {entry.buffer for entry in model.metadata or []}
        model.buffers = [buffer if place in used else schema.BufferT() for place, buffer in enumerate(model.buffers)]

    def _drop_operator_codes(self) -> None:
        """Firmware links a kernel for each that is listed."""
        operators = [operator for subgraph in self.model.subgraphs for operator in subgraph.operators]
        kept = sorted({operator.opcodeIndex for operator in operators})
        self.model.operatorCodes = [self.model.operatorCodes[place] for place in kept]
        for operator in operators:
            operator.opcodeIndex = kept.index(operator.opcodeIndex)
