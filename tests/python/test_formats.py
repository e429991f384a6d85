"""NumPy and safetensors judge our readers and writers, through tests/io/convert_file.cpp."""

import gzip
import pickle
import struct

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

WIDENED = {"int8": "int32", "int16": "int32", "uint16": "int32", "uint32": "int64", "uint64": "int64"}
NUMPY_DTYPES = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64", *WIDENED]


@pytest.fixture
def convert(test_program):
    def run(source, suffix):
        target = source.with_name("converted" + suffix)
        test_program("convert_file")(source, target)
        return target

    return run


@pytest.fixture
def refusal(test_program):
    def run(source):
        message = test_program("convert_file")(source, "converted.npy", status=2).stderr
        assert message.startswith(f"{source}: ")
        return message

    return run


def sample(dtype, shape=(2, 3, 5)):
    """Random values over the dtype's whole range, as far as int64 goes."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        limits = np.iinfo(dtype)
        return random.integers(limits.min, min(limits.max, 2**63 - 1), shape, dtype, endpoint=True)
    values = random.normal(size=shape)
    return np.asarray(values > 0 if dtype == "bool" else values, dtype)


def assert_same(actual, original):
    expected = original.astype(WIDENED.get(original.dtype.name, original.dtype.name))
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("byte_order", ["<", ">"])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_npy_in_every_dtype_and_order(tmp_path, convert, dtype, byte_order, order):
    array = sample(dtype).astype(np.dtype(dtype).newbyteorder(byte_order), order=order)
    np.save(tmp_path / "a.npy", array)
    assert_same(safetensors.numpy.load_file(convert(tmp_path / "a.npy", ".safetensors"))["array"], array)
    assert_same(np.load(convert(tmp_path / "a.npy", ".npy")), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (0,), (7,), (3, 0, 2), (1,) * 12])
def test_npy_in_every_version_and_odd_shapes(tmp_path, convert, version, shape):
    array = sample("float32", shape)
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_same(np.load(convert(tmp_path / "a.npy", ".npy"), mmap_mode="r" if array.size else None), array)


@pytest.mark.parametrize(
    ("array", "advice"),
    [
        (np.array([[1], [2, 3]], dtype=object), "pickled Python objects"),
        (np.array(["cat", "dog"]), "numpy.unique"),
        (np.zeros(2, dtype=[("x", "f4"), ("y", "i4")]), "structured_to_unstructured"),
        (np.zeros(2, dtype="complex64"), '"<c8" is not supported'),
        (np.array([2**63], dtype="uint64"), "9223372036854775808, too large for int64"),
    ],
)
def test_arrays_that_are_not_plain_numbers_are_refused_with_advice(tmp_path, refusal, array, advice):
    np.save(tmp_path / "a.npy", array)
    assert advice in refusal(tmp_path / "a.npy")


def test_files_of_several_arrays_are_refused_with_advice(tmp_path, refusal):
    np.savez(tmp_path / "a.npz", x=np.ones(2))
    assert "unzip it" in refusal(tmp_path / "a.npz")
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, np.ones(2))
        np.save(file, np.ones(3))
    assert "several arrays" in refusal(tmp_path / "a.npy")


def test_safetensors_in_every_dtype_with_metadata(tmp_path, convert):
    tensors = {dtype: torch.from_numpy(sample(dtype, (3,))) for dtype in NUMPY_DTYPES}
    tensors |= {"bf16": torch.tensor([3.14, -1e30, 0]).bfloat16(), "scalar": torch.tensor(2.5)}
    tensors |= {'é "empty"': torch.zeros(2, 0)}
    safetensors.torch.save_file(tensors, tmp_path / "a.safetensors", {"format": "pt", "note": "π\n"})

    with safetensors.safe_open(convert(tmp_path / "a.safetensors", ".safetensors"), "pt") as ours:
        assert ours.metadata() == {"format": "pt", "note": "π\n"}
        assert sorted(ours.keys()) == sorted(tensors)
        for name, tensor in tensors.items():
            expected = tensor.to(getattr(torch, WIDENED[name])) if name in WIDENED else tensor
            torch.testing.assert_close(ours.get_tensor(name), expected, rtol=0, atol=0)


def test_pickles_are_named_with_the_way_to_convert_them(tmp_path, refusal):
    path = tmp_path / "model.safetensors"
    for save in (
        lambda state: torch.save(state, path),
        lambda state: torch.save(state, path, _use_new_zipfile_serialization=False),
        lambda state: path.write_bytes(pickle.dumps(state)),
    ):
        save({"weight": torch.ones(2)})
        message = refusal(path)
        assert "pickle" in message
        assert "safetensors.torch.save_file" in message


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("code", "dtype"),
    [(0x08, "uint8"), (0x09, "int8"), (0x0B, "int16"), (0x0C, "int32"), (0x0D, "float32"), (0x0E, "float64")],
)
def test_idx_in_every_type(tmp_path, convert, code, dtype, pack):
    array = sample(dtype, (300, 7, 41))
    big_endian = array.astype(np.dtype(dtype).newbyteorder(">"))
    (tmp_path / "a.idx").write_bytes(
        pack(struct.pack(">HBB3I", 0, code, 3, *array.shape) + big_endian.tobytes())
    )
    assert_same(np.load(convert(tmp_path / "a.idx", ".npy")), array)
