"""nodes.py FOLDER: writes the ONNX project's node tests, which its package generates."""

import re
import warnings

import numpy as np
from folders import by_runtime, write
from onnx import helper, numpy_helper
from onnx.backend.test.case import node
from onnx.reference import ReferenceEvaluator


def low_bits(case, inputs, outputs):
    x = numpy_helper.to_array(inputs[0]).astype(np.int64)
    return [x.astype(helper.tensor_dtype_to_np_dtype(outputs[0].data_type))]


def by_reference(case, inputs, outputs):
    return ReferenceEvaluator(case.model).run(None, {port.name: x for port, x in zip(case.model.graph.input, inputs)})


def exact_inverse_transform(case, inputs, outputs):
    y = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


# These tests expect what no runtime need give, so each is held to another answer that owes nothing to axle.
CORRECTIONS = {
    # The cast of a float that does not fit is undefined, and they expect whatever this version of ml_dtypes gives.
    r"cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?": low_bits,
    # They expect the operator's result of a graph that rounds 1 + 3e-8 to 1. ONNX's own evaluator does not give it.
    r"logsoftmax_small_log_probability_float(32|64)_axis_-?\d_expanded(_ver18)?": by_reference,
    # They expect the rounding errors of a transform in float32 where the result is zero.
    r"dft_inverse(_opset19)?": exact_inverse_transform,
    # It counts as padding what a last window overhangs the padding by, as neither ONNX Runtime nor PyTorch does.
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": lambda c, x, _: by_runtime(c.model, x),
}

warnings.simplefilter("ignore")  # some tests overflow on purpose
np.random.seed(0)
unused = set(CORRECTIONS)
for case in node.collect_testcases(None):
    [(inputs, outputs)] = case.data_sets
    for pattern, correct in CORRECTIONS.items():
        if re.fullmatch(f"test_{pattern}", case.name):
            outputs = correct(case, inputs, outputs)
            unused.discard(pattern)
    write(case.name, case.model, inputs, outputs, [{"relative": case.rtol, "absolute": case.atol}])
assert not unused, unused
