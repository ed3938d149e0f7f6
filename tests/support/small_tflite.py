"""Small TFLite models and TFRecord files, made and read without the rewrite recipe's code."""

import io
import json
import re
import struct
import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert._pywrap_tensorflow_lite_calibration_wrapper import CalibrationWrapper
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.tools import flatbuffer_utils

RELU = schema.ActivationFunctionType.RELU


def small_tflite(path, second_input=False, obstacle=False):
    """x of 8x8x3 to five probabilities, through a residual block and a strided convolution, from `c` to `d`."""
    rng, tensors, operators, codes = np.random.default_rng(0), {}, [], []
    buffers = [schema.BufferT(), schema.BufferT(np.frombuffer(b"a note", np.uint8))]

    def tensor(name, shape, values=None):
        kind = schema.TensorType.INT32 if values is not None and values.dtype == np.int32 else schema.TensorType.FLOAT32
        tensors[name] = schema.TensorT(list(shape), kind, 0, f"{name};fused".encode())
        if values is None:
            tensors[name].shapeSignature = [-1, *shape[1:]]
        else:
            tensors[name].buffer = len(buffers)
            buffers.append(schema.BufferT(np.frombuffer(values.tobytes(), np.uint8)))
        return name

    def place(name):
        return list(tensors).index(name)

    def operator(kind, inputs, output, shape, options=None):
        code = getattr(schema.BuiltinOperator, kind)
        codes.extend([] if code in codes else [code])
        options_type = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
        ends = list(map(place, inputs)), [place(tensor(output, (1, *shape)))]
        operators.append(schema.OperatorT(codes.index(code), *ends, options_type, options))

    def weights(name, *shape):
        kernel = rng.normal(size=shape) * (2 / np.prod(shape[1:])) ** 0.5
        kernel -= kernel.mean(-1, keepdims=True) * (len(shape) == 2)  # or one class would always win
        bias = 0.1 * rng.normal(size=shape[0])
        return [tensor(f"{name}.w", shape, kernel.astype("f")), tensor(f"{name}.b", shape[:1], bias.astype("f"))]

    def convolution(source, name, inputs, outputs, stride=1, activation=RELU):
        options, side = schema.Conv2DOptionsT(schema.Padding.SAME, stride, stride, activation), 8 // stride
        operator("CONV_2D", [source, *weights(name, outputs, 3, 3, inputs)], name, (side, side, outputs), options)

    inputs = [tensor("x", (1, 8, 8, 3)), *([tensor("z", (1, 5))] if second_input else [])]
    convolution("x", "a", 3, 8)
    convolution("a", "b", 8, 8, activation=0)
    operator("ADD", ["a", "b"], "c", (8, 8, 8), schema.AddOptionsT(RELU))
    convolution("c", "d", 8, 16, stride=2)
    if obstacle:
        operator("SIN", ["d"], "bent", (4, 4, 16))
    operator("RESHAPE", ["bent" if obstacle else "d", tensor("flat", [2], np.array([-1, 256], np.int32))], "e", [256])
    operator("FULLY_CONNECTED", ["e", *weights("f", 5, 256)], "f", [5], schema.FullyConnectedOptionsT())
    if second_input:
        operator("ADD", ["f", "z"], "g", [5], schema.AddOptionsT())
    operator("SOFTMAX", ["g" if second_input else "f"], "y", [5], schema.SoftmaxOptionsT(1.0))

    graph = schema.SubGraphT(list(tensors.values()), list(map(place, inputs)), [place("y")], operators, b"main")
    named = [schema.TensorMapT(name, place(each)) for name, each in zip((b"picture", b"hint"), inputs, strict=False)]
    signature = schema.SignatureDefT(named, [schema.TensorMapT(b"classes", place("y"))], b"serve")
    model = schema.ModelT(3, [schema.OperatorCodeT(code, None, 1, code) for code in codes], [graph], b"small", buffers)
    model.metadata, model.signatureDefs = [schema.MetadataT(b"note", 1)], [signature]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(flatbuffer_utils.convert_object_to_bytearray(model))
    return path


def quantise_tflite(source, target, examples):
    """As a converter does it for a microcontroller: int8 at the inputs and outputs too."""
    content = source.read_bytes()  # the calibrator only borrows it
    calibrator = CalibrationWrapper(content, [], [])
    calibrator.Prepare()
    for example in examples:
        calibrator.FeedTensor(list(example))
    int8, int32 = np.dtype(np.int8).num, np.dtype(np.int32).num
    target.write_bytes(calibrator.QuantizeModel(int8, int8, False, int8, int32, False, True))
    return target


def micro_arena(content, capfd):
    """The bytes that tflite-micro itself plans for the activations."""
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(content, arena_size=2**22)
    interpreter.invoke()
    capfd.readouterr()
    interpreter.print_allocations()
    return int(re.search(r"Arena allocation head (\d+)", capfd.readouterr().err)[1])


def attach_labels(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "a\nb\n")
    return path


def run_tflite(content, *inputs):
    """Through the reference kernels, which are a microcontroller's. Floats go in and come out."""
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(details["index"], values.shape, strict=True)
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        scale, zero = details["quantization"]
        values = (np.rint(values / scale) + zero).clip(-128, 127) if scale else values
        interpreter.set_tensor(details["index"], values.astype(details["dtype"]))
    interpreter.invoke()
    (details,) = interpreter.get_output_details()
    (scale, zero), found = details["quantization"], interpreter.get_tensor(details["index"])
    return (found.astype("f") - zero) * scale if scale else found


def described(content):
    """Its face, and each operator by its output's name, with nothing that depends on how tensors are numbered."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    (graph,) = model.subgraphs

    def data(place):
        return None if model.buffers[place].data is None else bytes(model.buffers[place].data)

    def tensor(place):
        each, grid = graph.tensors[place], graph.tensors[place].quantization
        grid = grid and grid.scale is not None and (list(grid.scale), list(grid.zeroPoint))
        return each.name, each.shape, each.shapeSignature, each.type, grid, data(each.buffer)

    face = {
        "ends": [list(map(tensor, ends)) for ends in (graph.inputs, graph.outputs)],
        "signatures": [
            (each.signatureKey, [(end.name, tensor(end.tensorIndex)) for end in (*each.inputs, *each.outputs)])
            for each in model.signatureDefs or []
        ],
        "metadata": [model.description, *((each.name, data(each.buffer)) for each in model.metadata or [])],
    }
    if zipfile.is_zipfile(file := io.BytesIO(content)):
        face["attached"] = {name: zipfile.ZipFile(file).read(name) for name in zipfile.ZipFile(file).namelist()}
    operators = {
        graph.tensors[each.outputs[0]].name.decode().partition(";")[0]: {
            "kind": flatbuffer_utils.opcode_to_name(model, each.opcodeIndex),
            "options": each.builtinOptions and vars(each.builtinOptions),
            "tensors": [tensor(place) for place in (*each.inputs, *each.outputs) if place >= 0],
        }
        for each in graph.operators
    }
    return face, operators


def write_tfrecord(path, examples, count=None):
    """With tensorboard's copies of TensorFlow's TensorProto and record writer."""
    from tensorboard.compat.proto import tensor_pb2, types_pb2
    from tensorboard.summary.writer.record_writer import RecordWriter

    def field(number, content):
        length, left = b"", len(content)
        while left > 127:
            length, left = length + struct.pack("B", left & 127 | 128), left >> 7
        return struct.pack("B", number << 3 | 2) + length + struct.pack("B", left) + content

    def feature(name, values):
        kind = {"float32": types_pb2.DT_FLOAT, "int8": types_pb2.DT_INT8}[values.dtype.name]
        shape = {"dim": [{"size": size} for size in values.shape]}
        proto = tensor_pb2.TensorProto(dtype=kind, tensor_shape=shape, tensor_content=values.tobytes())
        return field(1, field(1, name.encode()) + field(2, field(1, field(1, proto.SerializeToString()))))

    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "wb") as file:
        for example in examples:
            RecordWriter(file).write(field(1, b"".join(feature(*entry) for entry in example.items())))
    types = {name: values.dtype.name for name, values in examples[0].items()}
    path.with_name(f"{path.name}.meta").write_text(json.dumps({"type_map": types, "count": count or len(examples)}))
    return path
