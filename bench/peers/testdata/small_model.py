"""Writes a small network with the main ops of the suite's models: small_model.py FILE."""

import sys

import numpy as np
import onnx.parser

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
small (float[batch, 3, 16, 16] x) => (float[batch, 5] y) {
    a = Conv<strides = [2, 1], pads = [1, 0, 1, 2], dilations = [1, 1], group = 1>(x, filters, bias)
    b = Relu(a)
    c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(b)
    shape = Constant<value = int64[3] {0, 4, -1}>()
    d = Reshape(c, shape)
    e = Transpose<perm = [0, 2, 1]>(d)
    f = LayerNormalization(e, gain, bias)
    scores = MatMul(d, f)
    g = Softmax(scores)
    h = Erf(g)
    i = Flatten(h)
    y = Gemm<transB = 1>(i, weights, offset)
}""")
random = np.random.default_rng(0)
for name, shape in {"filters": (4, 3, 3, 3), "bias": 4, "gain": 4, "weights": (5, 16), "offset": 5}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32) / 4, name))
onnx.save(model, sys.argv[1])
