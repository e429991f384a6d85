"""Ramet's tensors inside this process, through tests/core/dlpack_bridge.cpp."""

import ctypes
from dataclasses import dataclass

import numpy as np

from conftest import BUILD

# A capsule points to its name, so these must stay alive.
NAMES = {True: b"dltensor_versioned", False: b"dltensor"}
USED = {True: b"used_dltensor_versioned", False: b"used_dltensor"}


def python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
pointer_of = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


class RametError(Exception):
    pass


@dataclass
class Loan:
    """What NumPy's and PyTorch's `from_dlpack` take."""

    capsule: object

    def __dlpack__(self, **_):
        return self.capsule

    def __dlpack_device__(self):
        return 1, 0


class Bridge:
    def __init__(self, *, versioned: bool = True):
        self.library = ctypes.PyDLL(str(BUILD / "tests" / "bin" / "libdlpack_bridge.so"))
        self.versioned = versioned
        self.call("clear")

    def call(self, name: str, *arguments) -> None:
        function = getattr(self.library, f"bridge_{name}")
        function.restype = ctypes.c_char_p
        if error := function(*(each.encode() if isinstance(each, str) else each for each in arguments)):
            raise RametError(error.decode())

    def borrow(self, array) -> None:
        capsule = array.__dlpack__(max_version=(1, 0) if self.versioned else None)
        managed = pointer_of(capsule, NAMES[self.versioned])
        rename(capsule, USED[self.versioned])
        self.call("borrow", ctypes.c_void_p(managed), self.versioned)

    def lend(self, number: int) -> Loan:
        managed = ctypes.c_void_p()
        self.call("lend", number, self.versioned, ctypes.byref(managed))
        return Loan(new_capsule(managed, NAMES[self.versioned], None))

    def read(self, number: int, shape) -> list:
        values = np.empty(shape)
        self.call("read", number, ctypes.c_void_p(values.ctypes.data))
        return values.tolist()
