"""Opens an exported model in ONNX's checker and in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

TOLERANCE = 1e-4


def checked_session(file: Path) -> onnxruntime.InferenceSession:
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def ports(declared) -> dict[str, list]:
    return {port.name: port.shape for port in declared}


def assert_agrees(theirs: np.ndarray, ours: np.ndarray, rtol: float = 0) -> None:
    assert (theirs.dtype, theirs.shape) == (ours.dtype, ours.shape)
    np.testing.assert_allclose(theirs, ours, rtol=rtol, atol=TOLERANCE)
