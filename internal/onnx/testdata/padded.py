"""padded.py FOLDER: writes models with free sizes or a growing cache, at several sizes, with ONNX Runtime's results."""

import random

import numpy as np
from folders import by_runtime, write
from onnx import numpy_helper, parser
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

rng = np.random.default_rng(1)
i64 = np.int64
LAST = 2**63 - 1


class Graph:
    """Collects nodes and weights. An op's inputs are names, or values for new weights."""

    def __init__(self):
        self.lines, self.weights = [], {}

    def __call__(self, op, *inputs):
        names = []
        for x in inputs:
            if not isinstance(x, str):
                self.weights[f"w{len(self.weights)}"] = np.asarray(x)
                x = f"w{len(self.weights) - 1}"
            names.append(x)
        self.lines.append(f"v{len(self.lines)} = {op} ({', '.join(names)})")
        return f"v{len(self.lines) - 1}"

    def size(self, x, axis):
        return self("Gather", self("Shape", x), i64(axis))

    def sizes(self, *sizes):
        return self("Concat <axis = 0>", *(self("Unsqueeze", n, [0]) if isinstance(n, str) else [n] for n in sizes))

    def text(self, outputs):
        return "\n".join(self.lines + [f"{name} = Identity ({x})" for name, x in outputs.items()])

    def model(self, inputs, outputs, opset=18):
        head = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
        model = parser.parse_model(f"{head} g ({inputs}) => ({', '.join(outputs)}) {{ {self.text(outputs)} }}")
        model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in self.weights.items())
        return model


def normal(*shape):
    return rng.standard_normal(shape).astype(np.float32)


# One layer of attention, with the masks that exporters write.

HEADS, SHARED, WIDTH, WORDS = 4, 2, 16, 50
CACHE = f"[B, {SHARED}, P, {WIDTH}]"
INPUTS = f"int64[B, Q] input_ids, int64[B, T] attention_mask, float{CACHE} past_key, float{CACHE} past_value"


def project(g, x, heads):
    return g("MatMul", x, normal(WIDTH, heads * WIDTH) / 4)


def by_heads(g, x, heads):
    return g("Transpose <perm = [0, 2, 1, 3]>", g("Reshape", project(g, x, heads), [0, 0, heads, WIDTH]))


def repeated(g, x):
    batch, length = g.size(x, 0), g.size(x, 2)
    wide = g("Expand", g("Unsqueeze", x, [2]), g.sizes(batch, SHARED, HEADS // SHARED, length, WIDTH))
    return g("Reshape", wide, g.sizes(batch, HEADS, length, WIDTH))


def causal(g, past, total):
    rows, keys = g("Range", past, total, i64(1)), g("Range", i64(0), total, i64(1))
    return g("LessOrEqual", g("Reshape", keys, [1, 1, 1, -1]), g("Reshape", rows, [1, 1, -1, 1])), keys


def mask_by_gather(g, past, total):
    seen, keys = causal(g, past, total)
    rows = g("Reshape", g("Range", i64(0), g.size("input_ids", 0), i64(1)), [-1, 1, 1, 1])
    at = g("Add", keys, g("Mul", rows, g.size("attention_mask", 1)))
    given = g("Gather", g("Flatten <axis = 2>", g("Cast <to = 9>", "attention_mask")), at)
    return g("And", seen, g("Reshape", g("Reshape", given, [-1]), g("Shape", at)))


def tuples(g, shape, rank):
    ranges = [g("Range", i64(0), g("Gather", shape, i64(a)), i64(1)) for a in range(rank)]
    spread = [g("Expand", g("Reshape", r, [-1] + [1] * (rank - 1 - a)), shape) for a, r in enumerate(ranges)]
    return g("Concat <axis = -1>", *(g("Unsqueeze", r, [-1]) for r in spread))


def mask_by_gather_nd(g, past, total):
    given = g("GatherND", g("Pad", "attention_mask", [0, 0, 0, 0]), tuples(g, g("Shape", "attention_mask"), 2))
    return g("And", causal(g, past, total)[0], g("Unsqueeze", g("Cast <to = 9>", given), [1, 2]))


def mask_by_scatter(g, past, total):
    shape = g.sizes(g.size("input_ids", 0), 1, g.size("input_ids", 1), total)
    seen = g("Trilu <upper = 0>", g("Add", g("ConstantOfShape", shape), np.float32(1)), past)
    both = g("Mul", seen, g("Unsqueeze", g("Cast <to = 1>", "attention_mask"), [1, 2]))
    return g("Greater", g("ScatterND", seen, tuples(g, shape, 4), both), np.float32(0))


def mask_by_table(g, past, total):
    table = np.tril(np.ones((1, 1, 384, 384), bool))
    seen = g("Slice", table, g.sizes(past, 0), g.sizes(total, total), [2, 3])
    return g("And", seen, g("Unsqueeze", g("Cast <to = 9>", "attention_mask"), [1, 2]))


def layer(mask, fused=False, optimised=False):
    g = Graph()
    past = g.size("past_key", 2)
    total = g("Add", past, g.size("input_ids", 1))
    positions = g("Slice", g("CumSum", "attention_mask", i64(1)), g.sizes(past), [LAST], [1])
    x = g("Add", g("Gather", normal(WORDS, WIDTH), "input_ids"), g("Gather", normal(400, WIDTH), positions))
    q, seen = by_heads(g, x, HEADS), mask(g, past, total)
    k, v = (g("Concat <axis = -2>", name, by_heads(g, x, SHARED)) for name in ("past_key", "past_value"))
    if fused:
        y = g("Attention", q, k, v, seen)
    elif optimised:
        scores = g("com.microsoft.FusedMatMul <transB = 1, alpha = 0.25>", q, repeated(g, k))
        weights = g("Softmax", g("Where", seen, scores, np.float32([-1e9])))
        weights = g("Transpose <perm = [0, 1, 3, 2]>", g("Add", weights, np.float32(0.01)))
        y = g("com.microsoft.FusedMatMul <transA = 1>", weights, g("Add", repeated(g, v), np.float32(1)))
    else:
        scores = g("MatMul", q, g("Mul", g("Transpose <perm = [0, 1, 3, 2]>", repeated(g, k)), np.float32(0.25)))
        seen = g("Slice", seen, [0], g.sizes(g.size(k, 2)), [3])
        weights = g("Softmax", g("Add", scores, g("Where", seen, np.float32([0]), np.float32([-np.inf]))))
        y = g("MatMul", g("Where", g("IsNaN", weights), np.float32([0]), weights), repeated(g, v))
    return g.model(INPUTS, {"y": y, "present_key": k, "present_value": v}, 23 if fused else 18)


def with_own_cache(op):
    g = Graph()
    x = g("Gather", normal(WORDS, WIDTH), "input_ids")
    q, k, v = (project(g, x, SHARED) for _ in range(3))
    if op == "Attention":
        op += f" <is_causal = 1, q_num_heads = {SHARED}, kv_num_heads = {SHARED}>"
        rest = "past_key, past_value"
    else:
        op += f" <unidirectional = 1, num_heads = {SHARED}>"
        rest = f'{g("Cast <to = 6>", "attention_mask")}, "", past_key, past_value'
    g.lines.append(f'o, k, v = {op} ({q}, {k}, {v}, "", {rest})')
    return g.model(INPUTS, {"y": "o", "present_key": "k", "present_value": "v"}, 23)


def grouped():
    g = Graph()
    x = g("Gather", normal(WORDS, WIDTH), "input_ids")
    last = g("Cast <to = 6>", g("Sub", g("ReduceSum <keepdims = 0>", "attention_mask", [1]), i64(1)))
    total = g("Cast <to = 6>", g.size("attention_mask", 1))
    inputs = [project(g, x, heads) for heads in (HEADS, SHARED, SHARED)] + ["past_key", "past_value", last, total]
    angles = normal(300, WIDTH // 2)
    inputs += [g("Identity", np.cos(angles)), g("Identity", np.sin(angles))]
    op = f"com.microsoft.GroupQueryAttention <num_heads = {HEADS}, kv_num_heads = {SHARED}, do_rotary = 1>"
    g.lines.append(f"o, k, v = {op} ({', '.join(inputs)})")
    return g.model(INPUTS, {"y": "o", "present_key": "k", "present_value": "v"})


for name, model in {
    "gather": layer(mask_by_gather),
    "gather_nd": layer(mask_by_gather_nd),
    "scatter": layer(mask_by_scatter),
    "table": layer(mask_by_table),
    "attention": layer(mask_by_gather, fused=True),
    "optimised": layer(mask_by_gather, optimised=True),
    "grouped": grouped(),
    "cached": with_own_cache("Attention"),
    "heads": with_own_cache("com.microsoft.MultiHeadAttention"),
}.items():
    for batch, past, fresh in (1, 1, 1), (3, 31, 1), (1, 32, 1), (1, 250, 9), (2, 131, 1), (1, 0, 7), (2, 0, 19):
        mask = np.ones((batch, past + fresh), i64)
        mask[1:, : min(past, 5)] = name == "grouped"
        inputs = [rng.integers(WORDS, size=(batch, fresh)), mask, *normal(2, batch, SHARED, past, WIDTH)]
        within = [{"relative": 1e-4, "absolute": 1e-5}]
        write(f"layer_{name}_{batch}_{past}_{fresh}", model, inputs, by_runtime(model, inputs), within)


# Random programs on a cache. Every value has three axes, and reciprocals put infinities in the padding.


def random_step(g, x, pick):
    axis = pick.randrange(3)
    size = g.size(x, axis)
    along = [-1 if a == axis else 1 for a in range(3)]
    bound = pick.choice([lambda: pick.randint(-3, 3), lambda: g("Div", size, i64(2)), lambda: g("Sub", size, i64(2))])
    return pick.choice(
        [
            lambda: g("Tanh", g("Add", x, 0.5)),
            lambda: g("Div", x, g("Cast <to = 11>", g("Mul", size, size))),
            lambda: g("Add", x, g("Reshape", g("Cast <to = 11>", g("Range", size, i64(0), i64(-1))), along)),
            lambda: g(f"Transpose <perm = {pick.sample(range(3), 3)}>", x),
            lambda: g(f"{pick.choice(['Softmax', 'LogSoftmax'])} <axis = {axis}>", g("Tanh", x)),
            lambda: g("Sub", x, g(pick.choice(["ReduceSum", "ReduceMax", "ReduceMin"]), g("Tanh", x), [axis])),
            lambda: g(f"CumSum <reverse = {pick.randrange(2)}, exclusive = 0>", x, i64(axis)),
            lambda: g("MatMul", g("Transpose <perm = [0, 2, 1]>", x), g("Softmax <axis = 1>", g("Tanh", x))),
            lambda: g(f"Concat <axis = {axis}>", *pick.sample([x, g("Neg", x), g("Slice", x, [0], [1], [axis])], 2)),
            lambda: g("Slice", x, g.sizes(bound()), [LAST], [axis], [pick.choice([1, 1, 2])]),
            lambda: g("Slice", x, [-1], [-LAST], [axis], [-1]),
            lambda: g("Reshape", x, pick.choice([[0, -1, 1], [1, -1, 1], g.sizes(size, 1, -1)])),
            lambda: g(f"Gather <axis = {axis}>", x, pick.choice([[-1, 0], g.sizes(g("Sub", size, i64(1)))])),
            lambda: g("Add", g("Trilu", x, g("Div", size, i64(-3))), 0.25),
            lambda: g("Expand", g("ReduceSum", x, [axis]), g("Shape", x)),
            lambda: g(f'Pad <mode = "{pick.choice(["constant", "edge"])}">', x, [1, 1], 0.5, [axis]),
            lambda: g("Where", g("Less", x, 0.3), x, g("Cast <to = 11>", size)),
            lambda: g("Cast <to = 11>", g("Div", i64(100), g("Cast <to = 7>", g("Ceil", g("Exp", g("Tanh", x)))))),
            lambda: g("GatherND", x, tuples(g, g("Shape", x), 3)),
            lambda: g('ScatterND <reduction = "add">', x, [[-1], [0]], g("Gather", x, [0, -1])),
            lambda: g("MatMul", x, g("Transpose <perm = [0, 2, 1]>", x)),
            lambda: g("Slice", x, [0], g.sizes(bound()), [axis]),
            lambda: g("Slice", x, g.sizes(bound()), [-LAST], [axis], [-2]),
            lambda: g(f"Concat <axis = {axis}>", g("Slice", x, [-1], [LAST], [axis]), x, x),
            lambda: g("Unsqueeze", g(f"Flatten <axis = {axis}>", x), [axis]),
            lambda: g("CumSum <exclusive = 1, reverse = 1>", g(f"Softmax <axis = {axis}>", x), i64(axis)),
        ]
    )()


for seed in range(250):
    pick, g = random.Random(seed), Graph()
    y = present = g("Concat <axis = 1>", "past", "fresh")
    if seed % 2:
        y = g("Reciprocal", g("Sqrt", g("Abs", y)))
    for _ in range(4):
        y = random_step(g, y, pick)
    model = g.model("double[B, P, 3] past, double[B, 1, 3] fresh", {"y": y, "present": present})
    batch, past = pick.randint(1, 2), pick.choice([0, 1, 32, 33, 47, 62, 63, 64])
    inputs = [rng.standard_normal((batch, n, 3)) for n in (past, 1)]
    try:
        outputs = by_runtime(model, inputs)
    except (Fail, InvalidArgument, RuntimeException):  # a slice has left nothing to gather from
        continue
    if outputs[0].size and np.isfinite(outputs[0]).all():
        write(f"random_{seed}_{past}", model, inputs, outputs, [{"relative": 1e-8, "absolute": 1e-8}])


def write_sizes(name, model, shapes, dtype, within):
    """Writes a case for each shape at which ONNX Runtime has a finite answer."""
    for shape in shapes:
        inputs = [rng.standard_normal(shape).astype(dtype)]
        try:
            outputs = by_runtime(model, inputs)
        except (Fail, InvalidArgument, RuntimeException):
            continue
        if outputs[0].size and np.isfinite(outputs[0]).all():
            write(f"{name}_{'x'.join(map(str, shape))}", model, inputs, outputs, [within])


# The same programs with two free sizes, and sometimes a free batch. Each model meets several sizes of one bucket.

for seed in range(60):
    pick, g = random.Random(1000 + seed), Graph()
    y = g("Reciprocal", g("Sqrt", g("Abs", "x"))) if seed % 2 else "x"
    for _ in range(3):
        y = random_step(g, y, pick)
    batch = pick.choice([1, 2, 2, 67])
    shapes = [(batch, pick.randint(17, 32), pick.randint(2, 16)) for _ in range(3)]
    shapes += [(batch, pick.randint(0, 1), 5), (1, 1, pick.randint(0, 1))]
    model = g.model("double[B, S, T] x", {"y": y})
    write_sizes(f"free_{seed}", model, set(shapes), np.float64, {"relative": 1e-7, "absolute": 1e-7})


# Random networks on images of any size. Every value has three channels.


def random_layer(g, x, pick):
    side, stride = pick.randint(1, 4), pick.randint(1, 2)
    pads = [pick.randrange(side) for _ in range(4)]
    path = f"strides = [{stride}, {stride}], pads = {pads}"
    window = f"kernel_shape = [{side}, {side}], {path}"
    mode = pick.choice(['"nearest"', '"linear"', '"cubic"'])
    return pick.choice(
        [
            lambda: g(f"Conv <{path}>", x, normal(3, 3, side, side) / side, normal(3)),
            lambda: g('Conv <auto_pad = "SAME_UPPER", group = 3, dilations = [1, 1]>', x, normal(3, 1, side, side)),
            lambda: g(f"ConvTranspose <{path}>", x, normal(3, 3, side, side) / side, normal(3)),
            lambda: g(f"MaxPool <{window}, ceil_mode = {pick.randrange(2)}>", x),
            lambda: g(f"AveragePool <{window}, count_include_pad = {pick.randrange(2)}>", x),
            lambda: g(f"AveragePool <{window}, ceil_mode = 1>", x),
            lambda: g("Mul", x, g("Sigmoid", g(pick.choice(["GlobalAveragePool", "GlobalMaxPool"]), x))),
            lambda: g("InstanceNormalization", x, normal(3), normal(3)),
            lambda: g("BatchNormalization", x, normal(3), normal(3), normal(3), normal(3) ** 2 + 1),
            lambda: g(f"Resize <mode = {mode}>", x, "", np.float32([1, 1, 2, 2])),
            lambda: g(f"Resize <mode = {mode}>", x, "", "", g("Mul", g("Shape", x), [1, 1, 1, 2])),
            lambda: g(f'Pad <mode = "{pick.choice(["reflect", "edge", "constant"])}">', x, [0, 0, 1, 2, 0, 0, 2, 1]),
            lambda: g("DepthToSpace <blocksize = 2>", g("Conv", x, normal(12, 3, 1, 1))),
            lambda: g("Reshape", g("Softmax <axis = 2>", g("Reshape", x, [0, 3, -1])), g("Shape", x)),
        ]
    )()


for seed in range(50):
    pick, g = random.Random(2000 + seed), Graph()
    y = "x"
    for _ in range(3):
        y = random_layer(g, y, pick)
    shapes = {(1, 3, pick.randint(33, 40), pick.randint(25, 31)) for _ in range(3)} | {(2, 3, 1, 9)}
    model = g.model("float[B, 3, H, W] x", {"y": y})
    write_sizes(f"image_{seed}", model, shapes, np.float32, {"relative": 1e-4, "absolute": 1e-4})


# Sizes that no sample of their bucket has, at which the model does something else.

g = Graph()
size = g.size("x", 1)
count = g("Where", g("Equal", size, i64(21)), i64(2), i64(3))
y = g("Slice", g("Add", "x", g("Cast <to = 11>", g("Mod", size, i64(11)))), [0], g.sizes(count), [2])
model = g.model("double[1, S, 4] x", {"y": y})
write_sizes("guarded_0", model, [(1, n, 4) for n in range(17, 33)], np.float64, {"relative": 1e-12, "absolute": 0})


# Models that random programs are unlikely to be. Each takes a Graph, whose input x has two free sizes.


def filled_then_joined(g):
    """Two free sizes add up to a fixed one, and more follows."""
    rest = g("ConstantOfShape", g.sizes(1, g("Sub", i64(40), g.size("x", 1)), g.size("x", 2)))
    return g("Concat <axis = 1>", "x", rest, g("ReduceMax", "x", [1]))


def spliced(g):
    rest = g("Slice", normal(1, 40, 16), g.sizes(g.size("x", 1), 0), g.sizes(LAST, g.size("x", 2)), [1, 2])
    return g("Concat <axis = 1>", g("Reciprocal", "x"), rest, "x")


def squares_past_float16(g):
    half = g("Cast <to = 10>", g("Mul", "x", np.float32(300)))
    return g("Cast <to = 1>", g("Sqrt", g("ReduceMean", g("Reshape", g("Mul", half, half), [1, -1]), [1])))


def normalised_past_float16(g):
    half = g("Cast <to = 10>", g("Unsqueeze", "x", [1]))
    y = g("InstanceNormalization", half, np.float16([6e4]), np.float16([0]))
    return g("Cast <to = 1>", g("ReduceMax", g("Mul", y, np.float16(1e-3))))


def flat_image(g):
    return g("Add", g("Mul", g("Unsqueeze", "x", [1]), np.float32(0)), np.arange(256, dtype=np.float32)[:, None, None])


def whole_means(g):
    return g("Floor", g("ReduceMean", flat_image(g), [2, 3]))


def flat_normalised(g):
    return g("InstanceNormalization", flat_image(g), np.ones(256, np.float32), np.zeros(256, np.float32))


def divided_by_padding(g):
    return g("Mod", i64(100), g("Cast <to = 7>", g("Ceil", g("Abs", "x"))))


in_float16 = [squares_past_float16, normalised_past_float16]
for build in filled_then_joined, spliced, whole_means, flat_normalised, divided_by_padding, *in_float16:
    g = Graph()
    model = g.model("float[1, S, T] x", {"y": build(g)})
    within = {"relative": 2e-3 if build in in_float16 else 1e-6, "absolute": 0}
    write_sizes(f"awkward_{build.__name__}", model, [(1, 19, 3), (1, 23, 7), (1, 13, 13)], np.float32, within)
