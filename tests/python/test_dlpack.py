"""NumPy and PyTorch share memory with Ramet, and each side sees what the other writes."""

import weakref

import numpy as np
import pytest
import torch

from bridge import Bridge, RametError

DTYPES = ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"]
each_dtype = pytest.mark.parametrize(
    ("library", "dtype"),
    [*((np, dtype) for dtype in DTYPES), *((torch, dtype) for dtype in [*DTYPES, "bfloat16"])],
    ids=lambda value: getattr(value, "__name__", value),
)


@pytest.fixture(params=["versioned", "legacy"])
def bridge(request):
    made = Bridge(versioned=request.param == "versioned")
    yield made
    made.call("clear")


def numbered(library, dtype):
    return library.asarray(library.arange(24), dtype=getattr(library, dtype)).reshape(4, 6)


@each_dtype
def test_they_take_a_tensor_of_ours(bridge, library, dtype):
    bridge.call("make", dtype)
    theirs = library.from_dlpack(bridge.lend(0))
    expected = numbered(library, dtype).T[1:, ::2]
    assert (theirs.dtype, theirs.tolist()) == (expected.dtype, expected.tolist())

    bridge.call("fill", 0, 1)
    assert (theirs == 1).all()
    if library is torch or bridge.versioned:  # NumPy never writes to a legacy tensor.
        theirs[2, 1] = 0
        assert bridge.read(0, theirs.shape) == [[1, 1], [1, 1], [1, 0], [1, 1], [1, 1]]
    kept = theirs.tolist()
    bridge.call("clear")
    bridge.call("make", dtype)
    assert theirs.tolist() == kept


@each_dtype
def test_we_take_a_tensor_of_theirs(bridge, library, dtype):
    whole = numbered(library, dtype)
    view = whole.T[1:, ::2]
    bridge.borrow(view)
    view[2, 1] = 0
    assert bridge.read(0, view.shape) == view.tolist()
    assert library.from_dlpack(bridge.lend(0)).dtype == view.dtype

    expected = numbered(library, dtype)
    expected.T[1:, ::2] = 0
    bridge.call("fill", 0, 0)
    assert whole.tolist() == expected.tolist()


@pytest.mark.parametrize("library", [np, torch], ids=["numpy", "torch"])
@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)], ids=str)
def test_shapes_at_the_edge_make_the_round_trip(bridge, library, shape):
    bridge.borrow(library.full(shape, 7))
    back = library.from_dlpack(bridge.lend(0))
    assert (back.shape, back.tolist()) == (shape, np.full(shape, 7).tolist())


def test_an_array_lives_as_long_as_our_tensor(bridge):
    array = np.arange(3.0)
    watched = weakref.ref(array)
    bridge.borrow(array)
    del array
    assert watched() is not None
    bridge.call("clear")
    assert watched() is None


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.arange(3.0)[::-1], "strides .* negative"),
        (lambda: np.frombuffer(bytes(8)), "read-only"),
        (lambda: np.zeros(9, np.uint8)[1:].view(np.float32), "not aligned for float32"),
        (lambda: np.zeros(2, np.int8), "no dtype int8"),
        (lambda: np.zeros(2, np.complex64), "no dtype complex64"),
    ],
)
def test_a_refused_array_is_released(make, reason):
    array = make()
    watched = weakref.ref(array)
    with pytest.raises(RametError, match=f"from_dlpack: .*{reason}"):
        Bridge().borrow(array)
    del array
    assert watched() is None
