"""Random nodes, and the writing of each with the results of an independent runtime. See sweeps.py."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from folders import by_runtime, write
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

f16, f32, f64, i8, u8, i32, i64 = np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64
FLOATS = f32, f32, f16, f64
NUMBERS = *FLOATS, i32, i64, i8, u8

rng = np.random.default_rng()
SWEEPS = {}


def sweep(variety):
    """Registers a function that returns a random Node, to be drawn that many times in a round."""

    def register(draw):
        SWEEPS[draw.__name__] = draw, variety
        return draw

    return register


def pick(*among):
    return among[rng.integers(len(among))]


def between(low, high):
    return int(rng.integers(low, high + 1))


def several(n, low, high):
    return [between(low, high) for _ in range(n)]


def flag():
    return between(0, 1)


def maybe(x):
    return pick(x, None)


def some_axis(rank):
    return between(-rank, rank - 1)


def some_axes(rank, least=0):
    return [int(a) - rank * flag() for a in rng.permutation(rank)[: between(least, rank)]]


def some_shape(least=0, most=4, empty=True):
    return [pick(0 if empty and flag() else 1, 1, 2, 3, 3, 4, 5, 7) for _ in range(between(least, most))]


def narrower(shape):
    """Returns a shape that broadcasts to the given one."""
    return [pick(n, n, 1) for n in shape[between(0, len(shape)) :]]


def values(dtype, *shape):
    if dtype is bool:
        return np.asarray(rng.random(shape) < 0.6)
    if np.issubdtype(dtype, np.integer):
        small = np.iinfo(dtype).bits <= 8
        low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if small else (max(np.iinfo(dtype).min, -20), 20)
        return np.asarray(rng.integers(low, high + 1, shape), dtype)
    return np.asarray(rng.standard_normal(shape), dtype)


def scales(*shape, dtype=f32):
    return np.asarray(rng.uniform(0.01, 0.1, shape), dtype)


@dataclass
class Node:
    op: str  # after its domain and a dot, unless that is the standard one
    inputs: list  # None is one left out
    attributes: dict = field(default_factory=dict)  # and so is None here
    opset: int = 22
    outputs: int = 1
    steps: int = 0  # by which an integer that is rounded from a float may differ
    judge: Any = by_runtime  # from the model and its inputs to its outputs


def by_reference(model, inputs):
    """For what ONNX Runtime does not have yet."""
    return ReferenceEvaluator(model).run(None, {port.name: x for port, x in zip(model.graph.input, inputs)})


def model_of(node, share=1):
    """Returns a model and its inputs. About that share of the node's are those, and the rest are weights."""
    given = {f"x{i}": np.asarray(x) for i, x in enumerate(node.inputs) if x is not None}
    # ONNX Runtime's Python has no arrays of under 8 bits.
    fed = {
        key: x
        for key, x in given.items()
        if x.dtype.kind != "V" and rng.random() < (max(share, 0.9) if key == "x0" else share)
    }
    if node.op.endswith("QLinearWhere"):  # whose kernel crashes unless its scales are weights
        fed = {key: x for key, x in fed.items() if x.ndim}
    names = [f"x{i}" if x is not None else "" for i, x in enumerate(node.inputs)]
    while names and not names[-1] and "QLinear" not in node.op:  # whose kernels abort without the empty names
        names.pop()
    domain, _, op = node.op.rpartition(".")
    results = [f"y{i}" for i in range(node.outputs)]
    made = helper.make_node(op, names, results, domain=domain)
    for key, value in node.attributes.items():
        if value is not None:
            made.attribute.append(helper.make_attribute(key, value))
    ports = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for k, x in fed.items()
    ]
    weights = [numpy_helper.from_array(x, key) for key, x in given.items() if key not in fed]
    graph = helper.make_graph([made], op, ports, [onnx.ValueInfoProto(name=y) for y in results], weights)
    opsets = [helper.make_opsetid(*pair) for pair in {domain: 1, "": node.opset}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11), list(fed.values())


def run(node):
    """Returns the judge's first output."""
    return node.judge(*model_of(node))[0]


def expecting(node, outputs):
    """For an op that ONNX Runtime runs only on a GPU: outputs returns them by way of other ops."""
    node.judge = lambda *_: outputs()
    return node


def write_node(name, node):
    """Returns why the judge refuses the node, if it does."""
    model, inputs = model_of(node, share=0.4)
    try:
        outputs = [np.asarray(y) for y in node.judge(model, inputs)]
    except Exception as refusal:  # noqa: BLE001 (the judges share no narrower type)
        return refusal
    halves = any(np.asarray(x).dtype == f16 for x in [*node.inputs, *outputs])
    write(name, model, inputs, outputs, [tolerance(y, halves, node.steps) for y in outputs])
    return None


def tolerance(y, halves, steps):
    """Sums of random terms cancel, so an error is measured against the largest result, or the terms' own size of 1."""
    finite = np.abs(y[np.isfinite(y)].astype(f64)) if y.dtype.kind == "f" else np.zeros(0)
    fraction = 2e-3 if halves else 1e-5
    return {"relative": fraction, "absolute": fraction * finite[finite < 1e3].max(initial=1), "steps": steps}
