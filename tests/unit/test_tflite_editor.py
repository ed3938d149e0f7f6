"""Every edit of a TFLite file keeps its weights where a microcontroller can read them."""

import numpy as np

from auricle.export.tflite import Editor, pack, schema, unpack


def weight_offsets(content):
    model = schema.Model.GetRootAs(content)
    start = np.frombuffer(content, np.uint8).ctypes.data
    buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
    return [each.DataAsNumpy().ctypes.data - start for each in buffers if each.DataLength()]


def test_a_published_model_keeps_its_weights_aligned(real_data):
    path = real_data / "tflite/kws_ref_model.tflite"
    offsets = weight_offsets(pack(Editor(unpack(path.read_bytes())).finished()))
    assert len(offsets) > 20 and not any(offset % 16 for offset in offsets)
