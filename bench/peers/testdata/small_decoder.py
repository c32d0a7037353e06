"""Writes a decoder of one attention head, with a key-value cache: small_decoder.py FILE."""

import sys

import numpy as np
import onnx.parser

model = onnx.parser.parse_model("""
<ir_version: 8, opset_import: ["" : 17]>
decoder (int64[batch, length] ids, float[batch, 1, past, 8] cache)
    => (float[batch, length, 50] logits, float[batch, 1, total, 8] longer) {
    heads = Constant<value = int64[1] {1}>()
    embedded = Gather(embedding, ids)
    x = Unsqueeze(embedded, heads)
    longer = Concat<axis = 2>(cache, x)
    keys = Transpose<perm = [0, 1, 3, 2]>(longer)
    scores = MatMul(x, keys)
    shares = Softmax(scores)
    mixed = MatMul(shares, longer)
    y = Squeeze(mixed, heads)
    logits = MatMul(y, head)
}""")
random = np.random.default_rng(0)
for name, shape in {"embedding": (50, 8), "head": (8, 50)}.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
onnx.save(model, sys.argv[1])
