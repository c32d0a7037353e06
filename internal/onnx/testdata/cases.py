"""cases.py FOLDER: writes models for what the node tests leave out, laid out as those are, with ONNX Runtime's results."""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

rng = np.random.default_rng(1)
f32 = np.float32


def normal(*shape):
    return rng.standard_normal(shape).astype(f32)


def case(name, text, inputs, weights=None, opset=18, ir=9, **save):
    header = f'<ir_version: {ir}, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    model = parser.parse_model(header + text)
    model.graph.initializer.extend(numpy_helper.from_array(w, key) for key, w in (weights or {}).items())
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    inputs = [np.asarray(x) for x in inputs]
    outputs = session.run(None, {port.name: x for port, x in zip(model.graph.input, inputs)})
    data = Path(sys.argv[1], name, "test_data_set_0")
    data.mkdir(parents=True)
    onnx.save(model, data.parent / "model.onnx", **save)
    for kind, arrays in ("input", inputs), ("output", outputs):
        for i, x in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(x), data / f"{kind}_{i}.pb")


# Those named eager_* must need the values of their inputs, and no other may.

BRANCH = """g (bool c, float[N] x) => (float[M] y) {
    y = If (c) <then_branch = t () => (float[M] a) { a = Mul(x, w) }, else_branch = e () => (float[M] b) { b = %s }>
}"""
for taken in True, False:
    case(f"if_{taken}", BRANCH % "Neg(w)", [taken, normal(3)], {"w": normal(3)})
    case(f"eager_if_{taken}", BRANCH % "Concat <axis = 0> (x, w)", [taken, normal(3)], {"w": normal(3)})

case(
    "loop_counted",
    """g (float[2] x) => (float[2] y, float[N, 2] all) <int64 n = {5}, bool go = {1}> {
    y, all = Loop (n, go, w) <body = b (int64 i, bool c, float[2] s) => (bool d, float[2] t, float[2] u) {
        d = Identity(c)  f = Cast <to = 1> (i)  h = Tanh(s)  u = Mul(h, f)  t = Add(u, x)
    }>
}""",
    [normal(2)],
    {"w": normal(2)},
)
WHILE = """g (int64 n, bool go, float x) => (float y) <float limit = {100}> {
    y = Loop (n, go, x) <body = b (int64 i, bool c, float s) => (bool d, float t) { t = Add(s, s)  d = Less(t, limit) }>
}"""
for name, n, go in ("condition", 50, True), ("count", 3, True), ("never", 50, False):
    case(f"loop_ends_by_{name}", WHILE, [np.int64(n), go, f32(1.5)])
GROWING = """g (int64 n, float[1] x) => (float[N] y, float[M] sums) <bool go = {1}> {
    y, sums = Loop (n, go, x) <body = b (int64 i, bool c, float[K] s) => (bool d, float[L] t, float u) {
        d = Identity(c)  e = Exp(s)  t = Concat <axis = 0> (s, e)  u = ReduceSum <keepdims = 0> (t)
    }>
}"""
for n in 0, 3:
    case(f"eager_loop_of_{n}_growing", GROWING, [np.int64(n), -np.ones(1, f32)])
case(
    "scan_reversed",
    """g (float[2] s0, float[2, 4] xs) => (float[2] s, float[2, 4] ys) {
    s, ys = Scan (s0, xs) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        scan_output_axes = [-1], scan_output_directions = [1],
        body = b (float[2] a, float[2] x) => (float[2] t, float[2] y) { y = Mul(a, w)  t = Add(y, x) }>
}""",
    [normal(2), normal(2, 4)],
    {"w": normal(2)},
)
case(
    "functions",
    """g (float[5] x) => (float[5] y, float[5] z) { y = local.Twice <slope = 0.5> (x)  z = local.Twice <slope = 0.25> (w) }
<domain: "local", opset_import: ["": 18, "local": 1]>
Twice <slope> (a) => (c) { b = local.Leak <by: float = @slope> (a)  c = local.Leak (b) }
<domain: "local", opset_import: ["": 18]>
Leak <by: float = 0.75> (p) => (q) { q = LeakyRelu <alpha: float = @by> (p) }""",
    [-abs(normal(5))],
    {"w": -abs(normal(5))},
)
case(
    "opset_7",
    """g (float[2, 3, 4] x, float[4] w) => (float[A, B, C] y, float[D, E, F] z) {
    a = Add(x, w)  b = Softmax (a)  c = Slice <starts = [1], ends = [1000], axes = [2]> (b)
    d = Pad <pads = [0, 1, 0, 0, 0, 2], value = 0.5> (c)  e = Clip <min = 0.05, max = 0.4> (d)
    y, f = Split <axis = 1, split = [1, 3]> (e)  h = ReduceSum <axes = [1], keepdims = 0> (f)  z = Unsqueeze <axes = [0]> (h)
}""",
    [normal(2, 3, 4)],
    {"w": normal(4)},
    opset=7,
    ir=3,
)
case(
    "shape_arithmetic",
    """g (float[A, B, C] x) => (float[D, E, F] y, int64[G] z)
    <int64[1] one = {1}, int64[1] two = {2}, int64[1] last = {-1}, int64[1] far = {-100}, int64[1] odd = {-7}> {
    s = Shape(x)  r = Slice(s, last, far, last, last)  n = Gather(r, last)  half = Div(n, two)
    t = Concat <axis = 0> (half, last, two)  same = Equal(t, half)  u = Where(same, t, t)  y = Reshape(x, u)
    q = Div(odd, s)  m = Mod(odd, s)  d = Sub(q, one)  z = Concat <axis = 0> (d, m, r)
}""",
    [normal(4, 3, 5)],
)
case(
    "negative_integers_and_padding",
    """g (int32[6] a, int32[6] b, float[2, 5] x) => (int32[6] q, int32[6] r, float[A, B] y, float[C, D] z)
    <int64[4] pads = {1, -1, -1, 2}, int64[4] wide = {0, 4, 1, 3}> {
    q = Div(a, b)  r = Mod <fmod = 1> (a, b)  y = Pad(x, pads)  z = Pad <mode = "reflect"> (x, wide)
}""",
    [np.int32([-7, 7, -7, -6, 1, 0]), np.int32([2, -2, -2, 3, -5, -1]), normal(2, 5)],
)
case(
    "scatter_repeated",
    "g (float[4] x, int64[4] i, float[4] u) => (float[4] y) { y = ScatterElements(x, i, u) }",
    [normal(4), np.int64([3, 1, -1, 1]), normal(4)],
)
case(
    "inverse_trigonometry",
    "g (float[8] x, float[8] u) => (float[8] a, float[8] b, float[8] c, float[8] d)"
    "{ a = Atan(x)  b = Asinh(x)  c = Asin(u)  d = Acos(u) }",
    [f32([0, 1e-20, -1, 1.01, -30, 1e30, np.inf, np.nan]), f32([-1, 1, 0, 1e-20, -0.999, 0.999, 0.5, 2])],
)
for bits in 2, 4, 8:
    for zeros in "", ", z":
        case(
            f"matmul_of_{bits}_bits{'_with_zero_points' if zeros else ''}",
            f"""g (float[2, 3, 40] x) => (float[2, 3, 5] y) {{
            y = com.microsoft.MatMulNBits <K = 40, N = 5, bits = {bits}, block_size = 16> (x, q, s{zeros}) }}""",
            [rng.integers(-8, 8, (2, 3, 40)).astype(f32)],
            {
                "q": rng.integers(0, 256, (5, 3, 2 * bits), np.uint8),
                "s": rng.integers(1, 9, (5, 3)).astype(f32) / 8,
                "z": rng.integers(0, 256, (5, (3 * bits + 7) // 8), np.uint8),
            },
        )
case(
    "external",
    "g (float[N, 40] x) => (float[N, 40] y) { p = MatMul(x, w)  y = Add(p, b) }",
    [abs(normal(2, 40))],
    {"b": abs(normal(40)), "w": abs(normal(40, 40))},
    save_as_external_data=True,
    location="weights.bin",
    size_threshold=0,
)


def layer(name, op, x, weights=None, ranks=(4,), opset=22):
    """One node on x and then the weights, of which None is one left out."""
    named = {f"w{i}": w for i, w in enumerate(weights or [])}
    args = ", ".join(["x", *(key if w is not None else '""' for key, w in named.items())])
    typed = [f"float[{', '.join('?' * rank)}]" for rank in (x.ndim, *ranks)]
    outputs = [f"y{i}" for i in range(len(ranks))]
    ports = ", ".join(f"{kind} {y}" for kind, y in zip(typed[1:], outputs))
    text = f"g ({typed[0]} x) => ({ports}) {{ {', '.join(outputs)} = {op} ({args}) }}"
    case(f"layer_{name}", text, [x], {key: w for key, w in named.items() if w is not None}, opset=opset, ir=10)


def positive(*shape):
    """Sums of these do not cancel, so a relative tolerance is fair."""
    return rng.uniform(0.1, 1, shape).astype(f32)


IMAGE = positive(2, 4, 9, 8)
PATHS = {
    "uneven": "strides = [2, 3], pads = [0, 1, 2, 1]",
    "dilated": "dilations = [2, 1], strides = [1, 2], pads = [1, 0, 1, 1]",
    "upper": 'auto_pad = "SAME_UPPER", strides = [2, 1]',
    "lower": 'auto_pad = "SAME_LOWER", strides = [2, 1]',
    "valid": 'auto_pad = "VALID", strides = [4, 4]',
}
for name, path in PATHS.items():
    layer(f"conv_{name}", f"Conv <group = 2, {path}>", IMAGE, [positive(6, 2, 3, 2), positive(6)])
    layer(f"transposed_{name}", f"ConvTranspose <group = 2, {path}>", IMAGE, [positive(4, 3, 3, 2), positive(6)])
    for ceil in (0,) if "auto_pad" in path else (0, 1):
        window = f"kernel_shape = [3, 2], ceil_mode = {ceil}, {path}"
        layer(f"max_{name}_{ceil}", f"MaxPool <{window}>", -IMAGE)
        for counted in 0, 1:
            layer(f"average_{name}_{ceil}_{counted}", f"AveragePool <count_include_pad = {counted}, {window}>", IMAGE)
layer("transposed_to_shape", "ConvTranspose <strides = [2, 2], output_shape = [18, 16]>", IMAGE, [positive(4, 1, 3, 3)])
for mode in "nearest", "linear":
    layer(f"upsample_{mode}", f'Upsample <mode = "{mode}">', IMAGE, [f32([1, 1, 1.5, 2.3])], opset=9)
    layer(f"resize_10_{mode}", f'Resize <mode = "{mode}">', IMAGE, [f32([1, 1, 0.6, 0.7])], opset=10)
    for places in "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric":
        op = f'Resize <mode = "{mode}", coordinate_transformation_mode = "{places}">'
        layer(f"resize_{mode}_{places}", op, IMAGE, [None, None, np.int64([2, 4, 6, 19])], opset=19)
for op, gates, states in ("RNN", 1, 1), ("GRU", 3, 1), ("GRU <linear_before_reset = 1,", 3, 1), ("LSTM", 4, 2):
    for direction, n in ("reverse", 1), ("bidirectional", 2):
        weights = [positive(n, gates * 4, 2), positive(n, gates * 4, 4) / 4, positive(n, gates * 8) / 4]
        weights += [np.int32([5, 2, 3]), *(positive(n, 3, 4) for _ in range(states)), *[positive(n, 12)] * (states - 1)]
        text = f'{op if "<" in op else op + " <"} hidden_size = 4, clip = 1.5, direction = "{direction}">'
        name = f"{op.split()[0]}{'_linear' * ('<' in op)}_{direction}"
        layer(name, text, positive(5, 3, 2), weights, (4, *[3] * states))
case(
    "layer_residual_block",
    """g (float[N, 4, 9, 8] x) => (float[N, C, H, W] y) {
    a = Conv <pads = [1, 1, 1, 1]> (x, w)  n = BatchNormalization (a, s, s, s, s)  r = Relu (n)
    b = Conv <pads = [1, 1, 1, 1], group = 4> (r, d)  c = Add (r, b)  e = Add (c, x)  j = Concat <axis = 1> (c, r)
    p = MaxPool <kernel_shape = [2, 2]> (j)  q = AveragePool <kernel_shape = [2, 2]> (e)  y = Concat <axis = 1> (p, q)
}""",
    [IMAGE],
    {"w": positive(4, 4, 3, 3), "d": positive(4, 1, 3, 3), "s": positive(4)},
)
