"""Writes the network in weights.npz as network.onnx, for the batch in network.in.npz, in the current folder."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

weights, images = np.load("weights.npz"), np.load("network.in.npz")["images"]
nodes = [
    helper.make_node("Gemm", ["images", "hidden.weight", "hidden.bias"], ["sums"]),
    helper.make_node("Gelu", ["sums"], ["hidden"]),
    helper.make_node("Gemm", ["hidden", "output.weight", "output.bias"], ["logits"]),
]
graph = helper.make_graph(
    nodes,
    "main",
    [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, images.shape)],
    [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [len(images), 10])],
    [numpy_helper.from_array(x, name) for name, x in weights.items()],
)
onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), "network.onnx")
