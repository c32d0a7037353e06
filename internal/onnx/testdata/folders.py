"""What the other scripts share: each writes a folder for every case, in the folder that is its first argument."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

onnxruntime.set_default_logger_severity(4)

# That of the ONNX project's own runner.
USUAL = {"relative": 1e-3, "absolute": 1e-7}


def session_options(level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    return options


def by_runtime(model, inputs):
    """Returns ONNX Runtime's outputs."""
    options = session_options()
    # Without this, 8-bit products saturate on an x86 CPU that has no VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {port.name: x for port, x in zip(model.graph.input, inputs)})


def write(name, model, inputs, outputs, tolerances=(USUAL,), **save):
    """The last of the tolerances is for all the outputs that remain."""
    data = Path(sys.argv[1], name, "test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(model, data.parent / "model.onnx", **save)
    (data.parent / "tolerance.json").write_text(json.dumps(list(tolerances)))
    for kind, values in ("input", inputs), ("output", outputs):
        for i, x in enumerate(values):
            if isinstance(x, np.ndarray | np.generic):
                x = numpy_helper.from_array(np.asarray(x))
            if isinstance(x, onnx.TensorProto):  # and not a sequence or an optional value
                onnx.save_tensor(x, data / f"{kind}_{i}.pb")
