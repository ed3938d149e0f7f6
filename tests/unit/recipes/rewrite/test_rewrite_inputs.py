import numpy as np
import pytest
from PIL import Image

import auricle
from rewrite.data.inputs import Inputs
from rewrite.data.labels import find_labels
from rewrite.data.prepare import prepare
from rewrite.graphs.formats import open_model
from support import REWRITE, settings, small_cnn
from support.small_tflite import quantise_tflite, small_tflite, write_tfrecord

RNG = np.random.default_rng(0)
X, Z = RNG.normal(size=(4, 8, 8, 3)).astype("f"), RNG.normal(size=(4, 5)).astype("f")


class Data:
    def __init__(self, model, folder, *options):
        self.hparams = settings(f"--model={model}", f"--data_folder={folder}", *options, recipe=REWRITE).values()
        self.graph, clips = open_model(str(model)), list(prepare(self.hparams))
        self.clips, self.rejected = [c for c in clips if not c.reason], [c for c in clips if c.reason]
        self.inputs = Inputs(self.graph, self.hparams)

    def read(self, name="x"):
        return np.stack([self.inputs.read(clip)[name] for clip in self.clips])

    def labels(self, **changes):
        return find_labels(self.hparams | changes, self.graph, self.clips)


def test_records_and_named_arrays_give_each_input_its_own(tmp_path):
    model = small_tflite(tmp_path / "m.tflite", second_input=True)
    write_tfrecord(
        tmp_path / "records/a.tfrec", [{"hint": z[None], "x;fused": x[None]} for x, z in zip(X, Z, strict=True)]
    )
    (tmp_path / "arrays").mkdir()
    np.savez(tmp_path / "arrays/a.npz", picture=X, z=Z, labels=np.arange(4))
    np.savez(tmp_path / "arrays/b.npz", picture=X, other=Z)
    np.savez(tmp_path / "arrays/c.npz", picture=X, hint=Z[:3])
    for folder in ("records", "arrays"):
        data = Data(model, tmp_path / folder)
        assert np.array_equal(data.read(), X) and np.array_equal(data.read("z"), Z)
    assert [clip.reason for clip in data.rejected] == ["lacks an input", "miscounted"]


def test_faulty_records_are_named(tmp_path):
    model, examples = small_tflite(tmp_path / "m.tflite"), [{"input": x[None]} for x in X]
    flipped, short, bare, _ = (
        write_tfrecord(tmp_path / f"data/{name}.tfrec", examples, 5 if name == "d" else 4) for name in "abcd"
    )
    flipped.write_bytes(flipped.read_bytes().replace(X[1].tobytes()[:8], bytes(8)))
    short.write_bytes(short.read_bytes()[:-9])
    bare.with_name("c.tfrec.meta").unlink()
    data = Data(model, tmp_path / "data")
    assert [clip.reason for clip in data.rejected] == ["damaged", "cut off", "no description", "miscounted"]
    assert np.array_equal(data.read(), X[[0, 2, 3]])


def test_an_int8_model_takes_its_codes_or_their_values(tmp_path):
    model = quantise_tflite(small_tflite(tmp_path / "m.tflite"), tmp_path / "int8.tflite", X[:, None, None])
    scale, zero = open_model(str(model)).quantisation("x")
    codes = (np.rint(X / scale) + zero).clip(-128, 127).astype(np.int8)
    write_tfrecord(tmp_path / "data/a.tfrecord", [{"picture": each[None]} for each in codes])
    np.save(tmp_path / "data/b.npy", X)
    np.save(tmp_path / "data/c.npy", codes.view(np.uint8))
    data = Data(model, tmp_path / "data")
    assert data.read() == pytest.approx(np.concatenate([X, X]), abs=float(scale))
    assert "save the codes as int8" in data.rejected[0].detail


@pytest.fixture
def folders(tmp_path):
    for place, name in enumerate(["Zebra", "ant", "bee", "cat", "dog"]):
        (tmp_path / "photos" / name).mkdir(parents=True)
        Image.new("RGB", (20, 12), (0, 51, 255)).save(tmp_path / "photos" / name / f"{place}.png")
    (tmp_path / "photos/cat/broken.jpg").write_text("no picture")
    return tmp_path / "photos"


def test_pictures_are_scaled_as_stated_in_either_layout(tmp_path, folders):
    options = ["--pixel_range=[-1,1]", "--pixel_mean=[0,0.4,0]", "--pixel_std=[0.5]"]
    for model, axes in ((small_tflite(tmp_path / "m.tflite"), (0, 1, 2)), (small_cnn(tmp_path), (0, 2, 3))):
        data = Data(model, folders, *options)
        assert data.read().mean(axes) == pytest.approx([-2, -2, 2])
        assert [clip.reason for clip in data.rejected] == ["not a picture"]
    with pytest.raises(auricle.InputError, match=r"how it wants them scaled.*--pixel_range"):
        Data(model, folders)


def test_labels_come_from_folders_or_a_table(tmp_path, folders):
    data = Data(small_tflite(tmp_path / "m.tflite"), folders, "--pixel_range=[0,1]")
    assert list(data.labels().values()) == [0, 1, 2, 3, 4]
    assert list(data.labels(classes=["dog", "cat", "bee", "ant", "zebra"]).values()) == [4, 3, 2, 1, 0]
    table = tmp_path / "labels.csv"
    table.write_text("My labels\nFile Name;Class\nant\\1.png;4,0\nphotos/bee/2.png;0\ncat/3;2\n")
    assert data.labels(labels=str(table)) == {"ant/1.png": 4, "bee/2.png": 0, "cat/3.png": 2}
    (tmp_path / "labels.txt").write_text("ant\nbee\ncat\ndog\nzebra\n")
    assert list(data.labels().values()) == [4, 0, 1, 2, 3]
    for text, message in [
        ("file,label\nant/1.png,ant\nant/1.png,bee", "line 3: line 2 gives it another class"),
        ("file,label\nant/1.png,wasp", "'wasp' is none of the classes"),
        ("file,label\nelsewhere.png,ant", "the class of no example"),
        ("file,kind\nant/1.png,ant", "give --label_column"),
    ]:
        table.write_text(text)
        with pytest.raises(auricle.InputError, match=message):
            data.labels(labels=str(table))
    (tmp_path / "labels.txt").unlink()
    data.clips.pop()
    assert data.labels() == {}
    with pytest.raises(auricle.InputError, match="4 labels, and the model has 5"):
        data.labels(labels="folders")


def test_a_table_labels_rows_of_arrays(tmp_path):
    data = Data(small_cnn(tmp_path), tmp_path / "data")
    (table := tmp_path / "rows.csv").write_text("file,row,label\ninputs.npy,7,3\ninputs.npy,0,1\n")
    assert data.labels(labels=str(table)) == {"inputs.npy#0": 1, "inputs.npy#7": 3}
