"""Compiles quantised ONNX models to QNN context binaries with Qualcomm's toolchain.

For each NAME this writes NAME.bin, NAME.json (each tensor's scale and zero point), and from ONNX Runtime's CPU provider
NAME.in.npz and NAME.out.npz. The binaries take and return integers, but for floats.bin. pair.bin holds mlp and conv.
NAME0.onnx is the wrapper through which ONNX Runtime runs the same binary.

With a NAME after the folder, it compiles just the float model NAME.onnx there, calibrated on NAME.in.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import onnxruntime_qnn
from onnx import helper, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

rng = np.random.default_rng(0)
node = helper.make_node


def model(nodes, inputs, outputs, weights):
    def typed(shapes):
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in shapes.items()]

    def weight(name, shape):
        return numpy_helper.from_array(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32), name)

    graph = helper.make_graph(nodes, "main", typed(inputs), typed(outputs), [weight(*w) for w in weights.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def mlp():
    nodes = [
        node("Gemm", ["x", "w1", "b1"], ["h"], transB=1),
        node("Relu", ["h"], ["a"]),
        node("Gemm", ["a", "w2", "b2"], ["y"], transB=1),
    ]
    return model(nodes, {"x": [4, 32]}, {"y": [4, 10]}, {"w1": [64, 32], "b1": [64], "w2": [10, 64], "b2": [10]})


def conv():
    nodes = [
        node("Conv", ["image", "w1", "b1"], ["h"], pads=[1, 1, 1, 1]),
        node("Relu", ["h"], ["a"]),
        node("MaxPool", ["a"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", ["p", "w2", "b2"], ["features"]),
    ]
    weights = {"w1": [8, 3, 3, 3], "b1": [8], "w2": [4, 8, 3, 3], "b2": [4]}
    return model(nodes, {"image": [1, 3, 16, 12]}, {"features": [1, 4, 6, 4]}, weights)


def several():
    nodes = [
        node("Sub", ["a", "b"], ["difference"]),
        node("Mul", ["a", "c"], ["product"]),
        node("Gemm", ["b", "w"], ["projection"], transB=1),
    ]
    outputs = {"difference": [3, 8], "product": [3, 8], "projection": [3, 5]}
    return model(nodes, {"a": [3, 8], "b": [3, 8], "c": [8]}, outputs, {"w": [5, 8]})


def tiny():
    return model([node("Add", ["x", "w"], ["y"])], {"x": [8]}, {"y": [8]}, {"w": [8]})


def sample(m):
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in m.graph.input}
    return {name: rng.uniform(-1, 2 + i, shape).astype(np.float32) for i, (name, shape) in enumerate(shapes.items())}


class Samples(CalibrationDataReader):
    def __init__(self, samples):
        self.left = iter(samples)

    def get_next(self):
        return next(self.left, None)


def strip_ends(m):
    """Makes the model take and return the integers that it works on, and returns how they are quantised."""
    constants = {t.name: t for t in m.graph.initializer}
    steps = {}
    for end in [*m.graph.input, *m.graph.output]:
        (edge,) = (n for n in m.graph.node if end.name in (n.input[0], n.output[0]))
        inner = edge.output[0] if end.name == edge.input[0] else edge.input[0]
        scale, zero = constants[edge.input[1]], constants[edge.input[2]]
        steps[end.name] = {"Scale": float(numpy_helper.to_array(scale)), "ZeroPoint": int(numpy_helper.to_array(zero))}
        end.type.tensor_type.elem_type = zero.data_type
        m.graph.node.remove(edge)
        for n in m.graph.node:
            for names in (n.input, n.output):
                names[:] = [end.name if name == inner else name for name in names]
    return steps


def compile_context(name, sources, **provider):
    devices = [d for d in ort.get_ep_devices() if d.ep_name == onnxruntime_qnn.EP_NAME]
    provider |= {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
    sessions = []
    for i, source in enumerate(sources):
        options = ort.SessionOptions()
        entries = {
            "session.disable_cpu_ep_fallback": 1,
            "ep.context_enable": 1,
            "ep.context_embed_mode": 0,
            "ep.context_file_path": folder / f"{name}{i}.onnx",
            "ep.share_ep_contexts": int(len(sources) > 1),
            "ep.stop_share_ep_contexts": int(0 < i == len(sources) - 1),
        }
        for key, value in entries.items():
            options.add_session_config_entry(key, str(value))
        options.add_provider_for_devices(devices, provider)
        sessions.append(ort.InferenceSession(folder / f"{source}.onnx", options))
    (folder / f"{name}.bin").hardlink_to(folder / f"{name}0_qnn.bin")


def make(name, m, activations=QuantType.QUInt8, integers=True, **provider):
    path = folder / f"{name}.onnx"
    inputs = sample(m)
    types = {"activation_type": activations, "weight_type": QuantType.QUInt8}
    samples = Samples([sample(m) for _ in range(16)])
    quantize_static(m, path, samples, op_types_to_quantize=[n.op_type for n in m.graph.node], **types)
    # Unfused, the operators mean exactly what ONNX says on any processor.
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    reference = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [v.name for v in reference.get_outputs()]
    np.savez(folder / f"{name}.in.npz", **inputs)
    np.savez(folder / f"{name}.out.npz", **dict(zip(names, reference.run(names, inputs), strict=True)))
    stripped = onnx.load(path)
    (folder / f"{name}.json").write_text(json.dumps(strip_ends(stripped)))
    if integers:
        onnx.save(stripped, path)
    compile_context(name, [name], **provider)


def convert(name):
    samples = Samples([dict(np.load(folder / f"{name}.in.npz"))])
    m = onnx.load(folder / f"{name}.onnx")
    types = {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QUInt8}
    ops = [n.op_type for n in m.graph.node]
    quantize_static(m, folder / f"{name}.quantised.onnx", samples, op_types_to_quantize=ops, **types)
    compile_context(name, [f"{name}.quantised"])


folder = Path(sys.argv[1])
ort.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
if len(sys.argv) > 2:
    convert(sys.argv[2])
    sys.exit()
make("mlp", mlp())
make("conv", conv())
make("several", several())
make("tiny", tiny())
make("wide", tiny(), QuantType.QUInt16)
make("floats", mlp(), integers=False)
make("sm8650", tiny(), soc_model="57")
compile_context("pair", ["mlp", "conv"])
