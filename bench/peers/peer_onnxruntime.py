"""ONNX Runtime's CPU provider, with all its optimisations and as many threads as Go has."""

import os
from pathlib import Path

import onnxruntime
import peer_numpy
from serve import Function, Workload

# Each kind's graph in ONNX's text format, from the inputs a, b and c to the output y. T is their type.
KINDS = {
    "copy": "y = Neg(a)",
    "add": "y = Add(a, b)",
    "chain": """half = Constant<value = T {0.5}>() one = Constant<value = T {1}>()
        p = Mul(a, b) q = Add(p, half) r = Tanh(q) s = Mul(r, a) t = Sub(s, b) u = Abs(t) v = Add(u, one) y = Sqrt(v)""",
    "exp": "y = Exp(a)",
    "tanh": "y = Tanh(a)",
    "row_sum": "axes = Constant<value = int64[1] {1}>() y = ReduceSum<keepdims = 0>(a, axes)",
    "column_sum": "axes = Constant<value = int64[1] {0}>() y = ReduceSum<keepdims = 0>(a, axes)",
    "softmax": "y = Softmax(a)",
    "layer_norm": "y = LayerNormalization(a, b, c)",
    "transpose": "y = Transpose(a)",
    "matmul": "y = MatMul(a, b)",
    "matmul_tn": "y = Gemm<transA = 1>(a, b)",
    "matmul_nt": "y = Gemm<transB = 1>(a, b)",
    "attention": "y = Attention(a, b, c)",
    "causal_attention": "y = Attention<is_causal = 1>(a, b, c)",
}


def graph(workload: Workload) -> bytes:
    import onnx.parser  # only single ops need the package onnx

    dtype = {"float32": "float", "float64": "double"}[workload["inputs"][0]["dtype"]]
    inputs = ", ".join(f"{dtype}{x['shape']} {name}" for x, name in zip(workload["inputs"], "abc", strict=False))
    body = KINDS[workload["kind"]].replace(" T ", f" {dtype} ")
    opset = 23 if "Attention" in body else 17
    text = f'<ir_version: 8, opset_import: ["" : {opset}]> op ({inputs}) => ({dtype}[] y) {{ {body} }}'
    return onnx.parser.parse_model(text).SerializeToString()


def session(model: str | bytes) -> Function:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["GOMAXPROCS"])
    loaded = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [x.name for x in loaded.get_inputs()]
    return lambda *inputs: loaded.run(None, dict(zip(names, inputs, strict=True)))


class Peer(peer_numpy.Peer):
    def __init__(self, gpu: bool) -> None:
        if gpu:
            raise SystemExit("this peer needs a CPU")
        self.name = f"ONNX Runtime {onnxruntime.__version__}"

    def variants(self, workload: Workload) -> dict[str, Function]:
        if workload["kind"] == "model":
            return {"": session(workload["model"])}
        return {"": session(graph(workload))} if workload["kind"] in KINDS else {}

    def load(self, workload: Workload, cache: Path) -> Function:
        return session(workload["model"])
