"""Input and output files, through `blocq run`. NumPy and zipfile write and read the other side."""

import io
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
from helpers import identity_model, run_blocq
from onnx import numpy_helper

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asarray(array), version)
    return stream.getvalue()


def npy_with_header(header, data):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + data


def npz(save, *arrays, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


def archive(members, compression=zipfile.ZIP_STORED, comment=b""):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as file:
        file.comment = comment
        for name, content in members.items():
            file.writestr(name, content)
    return stream.getvalue()


@pytest.fixture
def through(file_of, tmp_path):
    """Passes a file's arrays through a model that copies them."""

    def run(content, dtype=np.float32, count=1):
        names = [f"y{i}" for i in range(count)]
        model = file_of(identity_model(*names, dtype=dtype))
        run_blocq("run", model, "--input", file_of(content, "input"), "--output-dir", tmp_path)
        return [np.load(tmp_path / f"{name}.npy") for name in names]

    return run


@pytest.mark.parametrize("code", "?bBhHiIlLefd", ids=lambda code: np.dtype(code).name)
def test_each_type_in_both_byte_orders_and_both_axis_orders(through, code):
    array = np.abs(ARRAY).astype(code)
    swapped = array.astype(array.dtype.newbyteorder(">"))
    forms = [
        array,
        swapped,
        np.asfortranarray(array),
        np.asfortranarray(swapped),
        array[0, 0, 0],
        array[:, :0],
    ]
    for result, form in zip(through(npz(np.savez, *forms), code, len(forms)), forms, strict=True):
        np.testing.assert_array_equal(result, np.asarray(form, code), strict=True)


GOOD_FILES = {
    "version 1": npy(ARRAY),
    "version 2": npy(ARRAY, (2, 0)),
    "version 3": npy(ARRAY, (3, 0)),
    "python 2": npy_with_header(
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L), }\n", ARRAY.tobytes()
    ),
    "terse": npy_with_header('{"shape":(2,3,4),"fortran_order":False,"descr":"f4"}', ARRAY.tobytes()),
    "compressed": npz(np.savez_compressed, x0=ARRAY),
    "one array of another name": npz(np.savez, image=ARRAY),
    "with labels": npz(np.savez, labels=np.ones(2), x0=ARRAY),
    "zipped by hand": archive(
        {"notes/": b"", "x0.npy": npy(ARRAY), "__MACOSX/._x0.npy": b"\0\5"},
        zipfile.ZIP_DEFLATED,
        b"a comment",
    ),
    "pb": numpy_helper.from_array(ARRAY, "x0").SerializeToString(),
    "unnamed pb": numpy_helper.from_array(ARRAY).SerializeToString(),
}


@pytest.mark.parametrize("form", GOOD_FILES)
def test_good_file(through, form):
    np.testing.assert_array_equal(through(GOOD_FILES[form])[0], ARRAY, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_zip64(through, save, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    content = npz(save, x1=-ARRAY, x0=ARRAY)
    assert b"PK\6\6" in content
    np.testing.assert_array_equal(through(content, count=2), [ARRAY, -ARRAY])


def test_types_that_numpy_lacks_are_written_wider(through):
    np.testing.assert_array_equal(
        through(npy(ARRAY.astype(ml_dtypes.bfloat16)), ml_dtypes.bfloat16)[0], ARRAY, strict=True
    )
    narrow = numpy_helper.from_array(np.array([-8, 0, 7], ml_dtypes.int4)).SerializeToString()
    np.testing.assert_array_equal(
        through(narrow, ml_dtypes.int4)[0], np.array([-8, 0, 7], np.int8), strict=True
    )


def with_shape(shape):
    return npy_with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", b"")


def claiming_size(content, size):
    entry = content.index(b"PK\1\2")
    return content[: entry + 24] + struct.pack("<I", size) + content[entry + 28 :]


def with_entry_field(content, offset, value):
    """Changes 16 bits of the first member's entry in the directory."""
    start = content.index(b"PK\1\2") + offset
    return content[:start] + struct.pack("<H", value) + content[start + 2 :]


BAD_FILES = {
    "is empty": b"",
    "cut short: float32 [2, 3, 4] takes 96 bytes, and there are 95": npy(ARRAY)[:-1],
    "header is cut short": npy(ARRAY)[:20],
    "goes on after its array": npy(ARRAY) + npy(ARRAY),
    "pickled Python objects": npy(np.array([{}])),
    "strings": npy(["a"]),
    "complex": npy([1j]),
    "named fields": npy(np.zeros(1, [("a", "f4")])),
    "past the limit": with_shape((2**40, 2**40)),
    "takes 4000000000 bytes": with_shape((10**9,)),
    "negative": with_shape((-1,)),
    "expected a dimension": with_shape("(n,)"),
    "directory is missing": npz(np.savez, x0=ARRAY)[:-30],
    "array 'x0': it is damaged": npz(np.savez, x0=ARRAY).replace(ARRAY.tobytes(), (-ARRAY).tobytes()),
    "claims more bytes": claiming_size(npz(np.savez_compressed, x0=ARRAY), 2**31),
    "compressed data is damaged": claiming_size(npz(np.savez_compressed, x0=ARRAY), 100),
    "it is encrypted": with_entry_field(npz(np.savez, x0=ARRAY), 8, 1),
    "members are larger than it is": with_entry_field(npz(np.savez, x0=ARRAY), 20, 60000),
    "archive is cut short or damaged": npz(np.savez, x0=ARRAY).replace(b"PK\1\2", b"PK\1\1"),
    "two arrays named 'x0'": npz(np.savez, x0=ARRAY, x1=ARRAY).replace(b"x1.npy", b"x0.npy"),
    "compression method 12": archive({"x0.npy": npy(ARRAY)}, zipfile.ZIP_BZIP2),
    "no .npy file in it": archive({"data.pkl": b"."}),
    "holds no array": npz(np.savez),
    "holds a, b, but the model's inputs are x0": npz(np.savez, a=ARRAY, b=ARRAY),
    "a text file": b"1.0, 2.0, 3.0\n",
    "a PNG image": b"\x89PNG\r\n\x1a\n" + bytes(30),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_file_is_named_with_the_cause(file_of, cause):
    path = file_of(BAD_FILES[cause], "given.npy")
    message = run_blocq("run", file_of(identity_model("y")), "--input", path, status=1).stderr
    assert cause in message.replace(str(path), "")
    assert "given.npy" in message


def test_a_pipe_is_read_to_its_end(file_of, tmp_path):
    array = np.arange(100_000, dtype=np.float32)
    run_blocq(
        "run", file_of(identity_model("y")), "-i", "/dev/stdin", "-o", tmp_path, input=npy(array), text=False
    )
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), array)
