import gzip
import os
import pickle
import struct
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import auricle
from diffusion.images import open_images, read_image
from diffusion.prepare import prepare
from support import DIFFUSION, settings

PIXELS = np.random.default_rng(0).integers(256, size=(4, 3, 32, 32), dtype=np.uint8)
ROWS = PIXELS.reshape(4, 3072)


def read_back(folder, *options, yaml="hparams/tiny.yaml"):
    options = (f"--data_folder={folder}", "--valid_share=0", "--test_share=0", *options)
    clips = list(prepare(settings(*options, recipe=DIFFUSION, yaml=yaml).values()))
    kept = [clip for clip in clips if not clip.reason]
    images = [read_image(clip, tuple(map(int, clip.labels["shape"].split("x")))) for clip in kept]
    return np.stack(images), Counter(clip.reason or clip.split for clip in clips)


def test_cifar(tmp_path):
    for name, part in (("data_batch_1.bin", PIXELS[:3]), ("test_batch.bin", PIXELS[3:])):
        (tmp_path / name).write_bytes(b"".join(b"\7" + image.tobytes() for image in part))
    (tmp_path / "data_batch_2.bin").write_bytes(b"cut off")
    images, counts = read_back(tmp_path)
    assert np.array_equal(images, PIXELS) and counts == {"train": 3, "test": 1, "damaged": 1}


def test_mnist(tmp_path):
    content = np.array([0x803, 4, 32, 32], ">u4").tobytes() + PIXELS[:, 0].tobytes()
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(gzip.compress(content))
    images, counts = read_back(tmp_path, "--test_last=1")
    assert np.array_equal(images, PIXELS[:, :1]) and counts == {"train": 3, "test": 1}
    (tmp_path / "train-images.idx3-ubyte").write_bytes(content)
    assert read_back(tmp_path)[1] == {"train": 4, "test": 4}


def test_arrays_and_pictures(tmp_path):
    np.savez_compressed(
        tmp_path / "a.npz",
        x_train=PIXELS[:1].transpose(0, 2, 3, 1),
        x_test=PIXELS[1:2],
        y_test=[1],
        names=np.array([print]),
    )
    np.save(tmp_path / "b.npy", PIXELS[2].transpose(1, 2, 0).astype(np.int64))
    Image.fromarray(PIXELS[3].transpose(1, 2, 0)).convert("RGBA").save(tmp_path / "crash test.PNG")
    np.save(tmp_path / "floats.npy", PIXELS / 255), np.save(tmp_path / "small.npy", PIXELS[..., :8])
    np.save(tmp_path / "code.npy", np.array([print])), (tmp_path / "d.jpg").write_text("no")
    images, counts = read_back(tmp_path)
    assert np.array_equal(images, PIXELS)
    assert counts == {
        "train": 3,
        "test": 1,
        "not 8-bit images": 1,
        "another shape": 1,
        "not an array": 1,
        "not a picture": 1,
    }


def test_deep_and_transparent_pictures_keep_their_content(tmp_path):
    ink = PIXELS[0, 0]
    Image.fromarray(ink.astype(np.uint16) << 8).save(tmp_path / "a.pgm")
    Image.fromarray(np.dstack([0 * ink, 255 - ink])).save(tmp_path / "b.png")
    assert np.array_equal(read_back(tmp_path, "--grey")[0][:, 0], [ink, ink])


def python2_batch(rows):
    """A batch in the opcodes of Python 2, whose text is bytes, as CIFAR-10 was written."""
    shape = b"M" + struct.pack("<H", len(rows)) + b"M\x00\x0c\x86"
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    content = b"T" + struct.pack("<I", rows.size) + rows.tobytes()
    empty = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    array = empty + b"(K\x01" + shape + dtype + b"\x89" + content + b"tb"
    return b"\x80\x02}(U\x04data" + array + b"U\x06labels](" + b"K\x07" * len(rows) + b"eu."


@pytest.mark.filterwarnings("ignore:numpy.core", "ignore:dtype")
def test_cifars_python_batches(tmp_path):
    assert np.array_equal(pickle.loads(python2_batch(ROWS), encoding="bytes")[b"data"], ROWS)
    (tmp_path / "data_batch_1").write_bytes(python2_batch(ROWS[:3]))
    (tmp_path / "data_batch_2").write_bytes(python2_batch(ROWS)[:5000])
    (tmp_path / "test_batch").write_bytes(python2_batch(ROWS[3:]))
    images, counts = read_back(tmp_path)
    assert np.array_equal(images, PIXELS) and counts == {"train": 3, "test": 1, "not a batch": 1}
    (tmp_path / "test_batch.bin").write_bytes(b"\7" + ROWS[3].tobytes())
    assert read_back(tmp_path)[1] == counts


def test_pickled_code_is_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "test_batch").write_bytes(pickle.dumps({"data": MakesAFolder(), "labels": [1]}))
    with pytest.raises(auricle.AudioError, match=r"mkdir.*binary version"):
        open_images(str(tmp_path / "test_batch"))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("protocol", [None, 2, 4])
def test_imagenet_as_npz_or_pickled(tmp_path, protocol):
    def save(name, **content):
        if protocol is None:
            return np.savez(tmp_path / name, **content)
        (tmp_path / name).write_bytes(pickle.dumps(content, protocol))

    save("train_data_batch_10", data=ROWS[:3], labels=[1, 2, 1000], mean=ROWS.mean(0))
    save("val_data", data=np.asfortranarray(ROWS[2:]), labels=np.array([5, 6]))
    images, counts = read_back(tmp_path, yaml="hparams/imagenet32.yaml")
    assert np.array_equal(images, PIXELS[[0, 1, 2, 2, 3]]) and counts == {"train": 3, "test": 2}


def test_what_cannot_be_read_is_told_its_cure(tmp_path):
    with pytest.raises(auricle.InputError, match="No images were found"):
        read_back(tmp_path, "--data_kind=images")
    (tmp_path / "cifar-10-python.tar.gz").touch()
    with pytest.raises(auricle.InputError, match=r"python\.tar\.gz .* Unpack it"):
        read_back(tmp_path)
    np.save(tmp_path / "flat.npy", ROWS)  # nothing says in which order its pixels are
    with pytest.raises(auricle.InputError, match=r"flat\.npy .* reshape"):
        read_back(tmp_path)
