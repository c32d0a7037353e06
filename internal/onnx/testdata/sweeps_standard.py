"""The kinds of random node for the standard domains."""

import ml_dtypes
import numpy as np
from draws import (
    FLOATS,
    NUMBERS,
    Node,
    between,
    by_reference,
    expecting,
    f16,
    f32,
    f64,
    flag,
    i8,
    i32,
    i64,
    maybe,
    narrower,
    pick,
    rng,
    scales,
    several,
    some_axes,
    some_axis,
    some_shape,
    sweep,
    u8,
    values,
)
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS


def with_specials(x):
    if x.dtype.kind == "f" and flag():
        x = np.where(rng.random(x.shape) < 0.3, rng.choice([0, -0.0, 0.5, -1.5, 1, 40, -40], x.shape), x).astype(
            x.dtype
        )
    return x


@sweep(4)
def unary():
    op = pick(
        *[
            "Abs",
            "Neg",
            "Sign",
            "Reciprocal",
            "Ceil",
            "Floor",
            "Round",
            "Sqrt",
            "Exp",
            "Log",
            "Sin",
            "Cos",
            "Tan",
            "Asin",
            "Acos",
            "Atan",
            "Sinh",
            "Cosh",
            "Tanh",
        ],
        *[
            "Asinh",
            "Acosh",
            "Atanh",
            "Erf",
            "Sigmoid",
            "Softplus",
            "Softsign",
            "Relu",
            "Mish",
            "HardSwish",
            "IsNaN",
            "BitwiseNot",
        ],
    )
    return Node(op, [with_specials(values(pick(*NUMBERS), *some_shape()))])


@sweep(2)
def activation():
    number = lambda: maybe(pick(0.3, 1.5))
    op, attributes = pick(
        *[(op, {"alpha": number()}) for op in ("LeakyRelu", "Elu", "Celu", "ThresholdedRelu", "Swish")],
        ("Selu", {"alpha": number(), "gamma": number()}),
        ("HardSigmoid", {"alpha": number(), "beta": number()}),
        ("Shrink", {"bias": number(), "lambd": number()}),
        ("Gelu", {"approximate": pick(None, "none", "tanh")}),
    )
    return Node(op, [with_specials(values(pick(*FLOATS), *some_shape()))], attributes, opset=24)


@sweep(4)
def binary():
    op = pick(
        *[
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Mod",
            "Pow",
            "PRelu",
            "Equal",
            "Less",
            "Greater",
            "LessOrEqual",
            "GreaterOrEqual",
            "BitwiseAnd",
            "BitwiseXor",
        ],
        *["Max", "Min", "Sum", "Mean"],
    )
    dtype, shape = pick(*NUMBERS), some_shape()
    x, y = values(dtype, *shape), values(dtype, *narrower(shape))
    if op in ("Div", "Mod"):
        y = np.where((y == 0) | (y == -1), 3, y).astype(dtype)
    if op == "Pow":
        x, y = (x / 4).astype(dtype), np.asarray(rng.integers(0, 4, y.shape), pick(dtype, f32, i64))
    more = [values(dtype, *narrower(shape))] if op in ("Max", "Min", "Sum", "Mean") and flag() else []
    return Node(op, [x, y, *more], {"fmod": flag() if op == "Mod" else None})


@sweep(1)
def cast():
    source = pick(*NUMBERS, bool)
    x = values(source, *some_shape())
    to = pick(1, 3, 5, 6, 7, 9, 10, 11) if x.dtype.kind == "f" else pick(1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13)
    return Node("Cast", [x * source(9) if x.dtype.kind == "f" else x], {"to": to})


@sweep(1)
def clip():
    dtype = pick(*NUMBERS)
    x = values(dtype, *some_shape())
    if flag():
        return Node("Clip", [x], {"min": maybe(-0.5), "max": maybe(pick(0.7, -1.0))}, opset=10)
    return Node("Clip", [x, maybe(values(dtype)), maybe(values(dtype))])


@sweep(6)
def reduction():
    op = "Reduce" + pick(*["Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"])
    shape, opset = some_shape(), pick(11, 13, 18, 20)
    x, axes = values(pick(*FLOATS, i32, i64), *shape), maybe(some_axes(len(shape)))
    if op == "ReduceProd" or op.startswith("ReduceLog"):
        x = (
            np.abs(x).astype(pick(*FLOATS))
            if op == "ReduceLogSum"
            else np.asarray(np.sin(x.astype(f64)), pick(*FLOATS))
        )
    if opset < (13 if op == "ReduceSum" else 18):
        return Node(op, [x], {"axes": axes or None, "keepdims": maybe(flag())}, opset)
    axes = None if axes is None else np.array(axes, i64)
    return Node(op, [x, axes], {"keepdims": maybe(flag()), "noop_with_empty_axes": maybe(flag())}, opset)


@sweep(2)
def along_an_axis():
    shape = some_shape(1)
    x, axis = with_specials(values(pick(*NUMBERS), *shape)), some_axis(len(shape))
    ties = np.asarray(rng.integers(0, 3, shape), x.dtype)
    return pick(
        Node(pick("Softmax", "LogSoftmax", "Hardmax"), [x], {"axis": maybe(axis)}, opset=pick(11, 13)),
        Node(
            pick("ArgMax", "ArgMin"),
            [ties],
            {"axis": maybe(axis), "keepdims": maybe(flag()), "select_last_index": flag()},
        ),
        Node("CumSum", [x, i64(axis)], {"exclusive": flag(), "reverse": flag()}),
        Node("TopK", [ties, i64([between(0, shape[axis])])], {"axis": axis, "largest": flag()}, outputs=2),
        Node("LpNormalization", [x], {"axis": maybe(axis), "p": maybe(between(1, 2))}),
    )


@sweep(2)
def slices():
    shape = some_shape(1)
    axes = some_axes(len(shape), 1)
    dtype = pick(i32, i64, i64)
    ends = np.iinfo(dtype).max, np.iinfo(dtype).min, 2**31 - 1, -(2**31), np.iinfo(dtype).max - 1
    bounds = lambda: np.array([pick(between(-8, 8), pick(*ends)) for _ in axes], dtype)
    steps = np.array([pick(1, 2, 3, -1, -1, -2, 100, -100) for _ in axes], dtype)
    return Node(
        "Slice", [values(pick(f32, i64, bool), *shape), bounds(), bounds(), np.array(axes, dtype), maybe(steps)]
    )


@sweep(2)
def pad():
    shape, dtype = some_shape(1, empty=False), pick(*NUMBERS)
    axes = maybe(some_axes(len(shape), 1))
    widths = several(2 * len(axes or shape), pick(0, -1), 4)
    inputs = [values(dtype, *shape), i64(widths), maybe(values(dtype)), axes and i64(axes)]
    return Node("Pad", inputs, {"mode": pick(None, "constant", "reflect", "edge", "wrap")})


@sweep(4)
def shapes():
    shape = some_shape(1)
    x, rank = values(pick(*NUMBERS, bool), *shape), len(shape)
    axis, block = some_axis(rank), between(1, 3)
    image = values(f32, between(1, 2), block * block * between(1, 2), block * between(1, 3), block * between(1, 3))
    parts = between(1, 3)
    return pick(
        Node("Flatten", [x], {"axis": maybe(between(-rank, rank))}),
        Node("Squeeze", [x, maybe(i64([a for a in some_axes(rank) if shape[a] == 1]))]),
        Node("Unsqueeze", [x, i64(some_axes(rank + 1, 1)[:2])]),
        Node("Transpose", [x], {"perm": maybe(rng.permutation(rank).tolist())}),
        Node("Reshape", [x, i64([pick(0, -1, 1, n) for n in shape] + [1] * flag())], {"allowzero": maybe(flag())}),
        Node("Expand", [values(f32, *narrower(shape)), i64([2] * flag() + narrower(shape))]),
        Node("Tile", [x, i64(several(rank, 0, 3))]),
        Node("Shape", [x], {"start": maybe(between(-6, 6)), "end": maybe(between(-6, 6))}),
        Node("Concat", [x, x, np.take(x, [], axis)][: between(1, 3)], {"axis": axis}),
        Node("Split", [x], {"axis": axis, "num_outputs": parts}, outputs=parts),
        Node("Trilu", [x, maybe(i64(pick(between(-4, 4), 2**40)))], {"upper": maybe(flag())}),
        Node("EyeLike", [values(f32, *several(2, 1, 4))], {"k": maybe(between(-5, 5)), "dtype": maybe(7)}),
        Node("DepthToSpace", [image], {"blocksize": block, "mode": pick(None, "DCR", "CRD")}),
        Node("SpaceToDepth", [image], {"blocksize": block, "mode": pick(None, "DCR", "CRD")}, opset=28),
        Node("CenterCropPad", [x, i64([between(1, 7)])], {"axes": [axis]}),
        Node(
            "Where",
            [values(bool, *narrower(shape)), x, values(x.dtype.type if x.dtype != bool else bool, *narrower(shape))],
        ),
    )


@sweep(1)
def ranges():
    dtype = pick(f32, f64, i32, i64)
    start = pick(0, 1, -3, 2**60 if dtype is i64 else 7)
    step = pick(1, 2, -3) if dtype in (i32, i64) else pick(0.1, 0.3, -0.7, 1)
    return Node("Range", [dtype(start), dtype(start + step * between(-2, 12) + flag()), dtype(step)])


@sweep(3)
def indexing():
    shape = some_shape(1, 3, empty=False)
    x, rank = values(pick(*NUMBERS), *shape), len(shape)
    axis, kind = some_axis(rank), pick(i32, i64)
    places = lambda n, *sizes: np.asarray(rng.integers(-n, n, sizes), kind)
    within = [between(0, n) for n in shape]
    batch = between(0, rank - 1)
    depth, count = between(1, rank - batch), some_shape(0, 2)
    tuples = lambda first, lead: np.stack([places(n, *lead, *count) for n in shape[first:][:depth]], -1).astype(i64)
    reduction = pick("add", "mul", "max", "min")
    sequences = values(f32, 4, 4, *some_shape(0, 1))
    time = flag()
    return pick(
        Node("Gather", [x, places(shape[axis], *count)], {"axis": axis}),
        Node("GatherElements", [x, places(shape[axis], *within)], {"axis": axis}),
        Node("GatherND", [x, tuples(batch, shape[:batch])], {"batch_dims": batch}),
        Node(
            "ScatterElements",
            [x, places(shape[axis], *within), values(x.dtype, *within)],
            {"axis": axis, "reduction": maybe(reduction)},
        ),
        Node("ScatterND", [x, tuples(0, []), values(x.dtype, *count, *shape[depth:])], {"reduction": reduction}),
        Node(
            "OneHot",
            [places(7, *count).astype(i64), i64(between(1, 5)), values(f32, 2)],
            {"axis": maybe(some_axis(len(count) + 1))},
        ),
        Node("ReverseSequence", [sequences, i64(several(4, 0, 4))], {"time_axis": time, "batch_axis": 1 - time}),
        Node("Compress", [x, values(bool, between(1, shape[axis]))], {"axis": maybe(axis)}),
        Node("NonZero", [x * (x > 0)]),
        Node(
            "Unique",
            [np.asarray(rng.integers(0, 2, shape), x.dtype)],
            {"axis": maybe(axis), "sorted": maybe(flag())},
            outputs=4,
        ),
    )


def path(n, window):
    """Returns the attributes of a window's path.

    For SAME, ONNX Runtime leaves the dilation out, against the text, and pads by less than nothing if the stride is long.
    """
    mode = pick(None, None, None, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    same = (mode or "").startswith("SAME")
    pads = maybe([between(0, k - 1) for k in window * 2]) if mode in (None, "NOTSET") else None
    return {
        "auto_pad": mode,
        "pads": pads,
        "strides": maybe([between(1, k + 1 if same else 4) for k in window]),
        "dilations": None if same else maybe(several(n, 1, 3)),
    }


@sweep(2)
def convolution():
    n, groups, dtype = between(1, 3), between(1, 3), pick(f32, f32, f16)
    window, ins, outs = several(n, 1, 4), between(1, 3), groups * between(1, 3)
    x, w = values(dtype, between(1, 2), groups * ins, *several(n, 1, 9)), values(dtype, outs, ins, *window)
    return Node(
        "Conv", [x, w, maybe(values(dtype, outs))], dict(group=groups, kernel_shape=maybe(window), **path(n, window))
    )


@sweep(4)
def transposed_convolution():
    n, groups, dtype = between(1, 3), between(1, 3), pick(f32, f32, f16)
    window, ins, outs, places = (
        several(n, 1, [0, 12, 5, 4][n]),
        groups * between(1, 3),
        between(1, 3),
        several(n, 1, [0, 20, 9, 4][n]),
    )
    attributes = dict(group=groups, kernel_shape=maybe(window), **path(n, window))
    strides = attributes["strides"] or [1] * n
    attributes["output_padding"] = maybe([between(0, s - 1) for s in strides])
    if not between(0, 3):
        attributes["output_shape"] = [(p - 1) * s + k - between(-1, 2) for p, s, k in zip(places, strides, window)]
    x, w = values(dtype, between(1, 2), ins, *places), values(dtype, ins, outs, *window)
    return Node("ConvTranspose", [x, w, maybe(values(dtype, groups * outs))], attributes)


@sweep(6)
def pool():
    n, op = between(1, 3), pick("MaxPool", "MaxPool", "AveragePool", "AveragePool", "LpPool")
    window = several(n, 1, 4)
    attributes = dict(kernel_shape=window, **path(n, window))
    attributes["ceil_mode"] = maybe(flag()) if attributes["auto_pad"] != "VALID" else None
    attributes |= {
        "MaxPool": {"storage_order": maybe(flag())},
        "AveragePool": {"count_include_pad": maybe(flag())},
        "LpPool": {"p": maybe(between(1, 3))},
    }[op]
    least = attributes["dilations"] or [1] * n  # or a window could hold nothing but padding
    x = values(pick(f32, f32, f16, u8, i8), between(1, 2), between(1, 2), *(between(d, 8) for d in least))
    return Node(op, [x], attributes, outputs=1 + (op == "MaxPool") * flag())


@sweep(1)
def other_windows():
    n = between(1, 3)
    x = values(pick(f32, f16), 2, 2, *several(n, 1, 4))
    window, image, strides, pads = several(n, 1, 3), several(n, 3, 6), several(n, 1, 2), several(2 * n, 0, 1)
    blocks = np.prod([(size + pads[i] + pads[n + i] - window[i]) // strides[i] + 1 for i, size in enumerate(image)])
    trimmed = flag()
    whole = [2, 2, *(2 * size + flag() for size in x.shape[2:])]
    places = rng.permutation(4 * np.prod(x.shape[2:]) * 2**n)[: x.size].reshape(x.shape)
    return pick(
        Node(pick("GlobalAveragePool", "GlobalMaxPool"), [x]),
        Node("GlobalLpPool", [x], {"p": maybe(between(1, 3))}, opset=21),
        Node(
            "Col2Im",
            [values(f32, 2, 2 * np.prod(window), blocks), i64(image), i64(window)],
            {"strides": strides, "pads": pads},
        ),
        Node(
            "MaxUnpool",
            [x, places, maybe(i64(whole))],
            {"kernel_shape": [2 + 2 * trimmed] * n, "strides": [2] * n, "pads": [trimmed] * 2 * n},
        ),
    )


@sweep(8)
def resize():
    """Keeps clear of where ONNX Runtime goes against the text: it does not crop an axis whose size stays, takes no
    negative axis with an aspect ratio, and smooths integers by rounding after each axis."""
    mode, dtype = pick("nearest", "nearest", "linear", "cubic"), pick(f32, f32, f32, f16, u8, i8, i32)
    x = values(dtype, 1, 2, *several(2, 1, 10))
    places = pick(
        None,
        *[
            "half_pixel",
            "half_pixel_symmetric",
            "pytorch_half_pixel",
            "align_corners",
            "asymmetric",
            "tf_crop_and_resize",
        ],
    )
    axes = maybe(pick([2, 3], [3, 2], [3]))
    n = len(axes or "hw")
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": places,
        "axes": axes,
        "extrapolation_value": maybe(5.0),
    }
    if mode == "nearest":
        attributes["nearest_mode"] = pick(None, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes |= {
            "antialias": pick(None, 0, 1) if x.dtype.kind == "f" else 0,
            "exclude_outside": maybe(flag()),
            "cubic_coeff_a": maybe(-0.5),
        }
    kept = 0 if axes else 2
    region = f32(
        [0] * kept + [pick(0, 0.25, -0.3) for _ in range(n)] + [1] * kept + [pick(1, 0.75, 1.2) for _ in range(n)]
    )
    region = region if places == "tf_crop_and_resize" else None
    if region is not None:
        inputs = [x, region, f32([1] * kept + [pick(0.6, 2, 7 / 3) for _ in range(n)])]
    elif flag():
        factors = f32([1] * kept + [pick(1 / 3, 0.5, 0.6, 0.7, 1, 1.1, 1.5, 2, 7 / 3, 3) for _ in range(n)])
        inputs = [x, region, factors]
    else:
        attributes["keep_aspect_ratio_policy"] = axes and pick(None, "stretch", "not_larger", "not_smaller")
        inputs = [x, region, None, i64([1, 2][:kept] + several(n, 1, 14))]
    return Node("Resize", inputs, attributes, opset=19, steps=int(mode != "nearest"))


@sweep(1)
def old_resize():
    x, mode = values(pick(f32, u8), 1, 2, *several(2, 2, 8)), pick("nearest", "linear")
    factors = lambda *among: [1.0, 1.0, pick(*among), pick(*among)]
    return pick(
        Node("Upsample", [x], {"mode": mode, "scales": factors(1.0, 1.5, 2.0, 2.3)}, opset=7, steps=1),
        Node("Resize", [x, f32(factors(0.6, 1 / 3, 1.5, 2))], {"mode": mode}, opset=10, steps=1),
        Node(
            "Resize",
            [x, f32([]), f32(factors(0.6, 1.5, 2))],
            {"coordinate_transformation_mode": "tf_half_pixel_for_nn"},
            opset=11,
        ),
    )


@sweep(3)
def sampling():
    n = between(2, 3)
    x, grid = values(f32, 2, 2, *several(n, 1, 5)), values(f32, 2, *several(n, 1, 3), n)
    modes = {
        "mode": pick(None, "linear", "nearest", "cubic"),
        "padding_mode": pick(None, "zeros", "border", "reflection"),
        "align_corners": maybe(flag()),
    }
    image, corners = values(f32, 2, 2, 7, 9), np.sort(rng.uniform(-3, 14, (3, 2, 2)), 1).reshape(3, 4).astype(f32)
    align = {
        "mode": pick(None, "avg", "max"),
        "output_height": between(1, 3),
        "output_width": maybe(2),
        "sampling_ratio": maybe(between(0, 3)),
        "spatial_scale": maybe(0.6),
        "coordinate_transformation_mode": pick(None, "half_pixel", "output_half_pixel"),
    }
    return pick(
        Node("GridSample", [x, grid], modes),
        Node("GridSample", [x, grid], modes),
        Node(
            "AffineGrid", [values(f32, 2, n, n + 1), i64([2, 1, *several(n, 2, 4)])], {"align_corners": maybe(flag())}
        ),
        Node("RoiAlign", [image, corners, i64([0, 1, 1])], align, opset=16),
        Node(
            "MaxRoiPool",
            [image, np.c_[f32([1, 0, 1]), corners]],
            {"pooled_shape": several(2, 1, 3), "spatial_scale": maybe(0.5)},
            opset=21,
        ),
    )


@sweep(1)
def deformable_convolution():
    groups, sets, window, places = between(1, 2), between(1, 2), several(2, 1, 3), several(2, 1, 3)
    strides, dilations, pads = several(2, 1, 2), several(2, 1, 2), [0, 1, 1, 0]
    image = [(p - 1) * s + (k - 1) * d for p, s, k, d in zip(places, strides, window, dilations)]
    taps = sets * window[0] * window[1]
    inputs = [
        values(f32, 2, 4, *image),
        values(f32, 2, 4 // groups, *window),
        values(f32, 2, 2 * taps, *places),
        maybe(values(f32, 2)),
        maybe(values(f32, 2, taps, *places)),
    ]
    return Node(
        "DeformConv",
        inputs,
        {
            "group": groups,
            "offset_group": sets,
            "strides": strides,
            "dilations": dilations,
            "pads": pads,
            "kernel_shape": maybe(window),
        },
    )


@sweep(1)
def suppression():
    boxes, scores = np.abs(values(f32, 2, 9, 4)), np.round(values(f32, 2, 2, 9), 3)
    inputs = [boxes, scores, maybe(i64([between(0, 5)])), maybe(f32([pick(0, 0.2, 0.6)])), maybe(f32([0.1]))]
    return Node("NonMaxSuppression", inputs, {"center_point_box": maybe(flag())})


@sweep(2)
def products():
    dtype, (m, k, n) = pick(*FLOATS, i32, i64), [pick(0, 1, 2, 3, 5, 17) for _ in range(3)]
    turn_a, turn_b, batch = flag(), flag(), some_shape(0, 2)
    a, b = values(dtype, *[m, k][:: 1 - 2 * turn_a]), values(dtype, *[k, n][:: 1 - 2 * turn_b])
    gemm = {"transA": turn_a, "transB": turn_b, "alpha": maybe(pick(0.5, -2.0)), "beta": maybe(pick(0.0, 0.25))}
    equation = pick("ij,jk", "ij,jk->ki", "...j,jk->...k", "ij,jk,kl->il", "ij->", "ij,ij->j", "ij, jK -> iK")
    sizes = {"i": 3, "j": 4, "k": 2, "K": 2, "l": 5}
    terms = [
        values(dtype, *(sizes[c] for c in term.replace("...", "i").strip()))
        for term in equation.split("->")[0].split(",")
    ]
    return pick(
        Node("Gemm", [a, b, maybe(values(dtype, *narrower([m, n])))], gemm),
        Node(
            "MatMul", [values(dtype, *pick([k], [*batch, m, k])), values(dtype, *pick([k], [*narrower(batch), k, n]))]
        ),
        Node("Einsum", terms, {"equation": equation}),
        Node("Det", [values(f32, *batch, 3, 3)]),
    )


@sweep(3)
def norms():
    dtype, shape = pick(*FLOATS), [between(1, 3), 4, *several(between(0, 2), 2, 4)]
    x, epsilon, axis = values(dtype, *shape), maybe(0.1), some_axis(len(shape))
    channel = lambda *sizes: values(dtype, *(sizes or [4]))
    trailing = lambda: values(dtype, *shape[axis:])
    training = flag()
    return pick(
        Node(
            "BatchNormalization",
            [x, channel(), channel(), channel(), abs(channel()) + dtype(0.1)],
            {"epsilon": epsilon, "training_mode": training, "momentum": 0.7},
            outputs=1 + 2 * training,
        ),
        Node(
            "BatchNormalization",
            [x, *(abs(channel(*shape[1:])) + dtype(0.1) for _ in range(4))],
            {"spatial": 0},
            opset=7,
        ),
        Node("InstanceNormalization", [x, channel(), channel()], {"epsilon": 0.01}),
        Node(
            "GroupNormalization",
            [x, channel(), channel()],
            {"num_groups": pick(1, 2), "epsilon": 0.01, "stash_type": 1},
        ),
        Node(
            "LayerNormalization",
            [x, trailing(), maybe(trailing())],
            {"axis": axis, "epsilon": 0.01, "stash_type": maybe(1)},
            outputs=between(1, 3),
        ),
        Node("RMSNormalization", [x, trailing()], {"axis": axis, "epsilon": epsilon, "stash_type": maybe(1)}, opset=23),
        Node(
            "SimplifiedLayerNormalization",
            [x, trailing()],
            {"axis": axis, "epsilon": epsilon, "stash_type": maybe(1)},
            outputs=between(1, 2),
        ),
        Node(
            "MeanVarianceNormalization", [values(f32, 2, 3, 4, 2)], {"axes": maybe(pick([2, 3], [1, -2], [0, 1, 2, 3]))}
        ),
        Node(
            "MeanVarianceNormalization",
            [values(f32, 2, 3, 4, 2)],
            {"across_channels": maybe(flag()), "normalize_variance": maybe(flag())},
            opset=8,
        ),
        Node("LRN", [x], {"size": pick(1, 3, 5), "alpha": maybe(0.2), "beta": maybe(0.5), "bias": maybe(2.0)}),
    )


@sweep(1)
def losses():
    more, dtype = several(between(0, 2), 1, 3), pick(*FLOATS)
    inputs = [values(dtype, 3, 4, *more), rng.integers(0, 4, [3, *more]), maybe(abs(values(dtype, 4)) + dtype(0.1))]
    attributes = {"reduction": pick(None, "none", "sum", "mean"), "ignore_index": maybe(1)}
    return Node(pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), inputs, attributes)


@sweep(3)
def recurrent():
    op, gates, functions = pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    direction, dtype = pick(None, "forward", "reverse", "bidirectional"), pick(f32, f32, f16)
    n, steps, batch, hidden = 1 + (direction == "bidirectional"), between(1, 4), between(1, 3), between(1, 3)
    small = lambda *shape: values(dtype, *shape) / dtype(2)
    state = lambda: maybe(small(n, batch, hidden))
    inputs = [
        small(steps, batch, 2),
        small(n, gates * hidden, 2),
        small(n, gates * hidden, hidden),
        maybe(small(n, 2 * gates * hidden)),
        maybe(i32(several(batch, 0, steps))),
        state(),
    ]
    attributes = {"direction": direction, "hidden_size": hidden, "clip": maybe(0.4)}
    if flag():
        names = [
            pick(
                *[
                    "Sigmoid",
                    "Tanh",
                    "Relu",
                    "Affine",
                    "LeakyRelu",
                    "ScaledTanh",
                    "HardSigmoid",
                    "Elu",
                    "Softsign",
                    "Softplus",
                ]
            )
            for _ in range(n * functions)
        ]
        attributes |= {
            "activations": names,
            "activation_alpha": [0.3] * len(names),
            "activation_beta": [0.6] * len(names),
        }
    if op == "LSTM":
        inputs += [state(), maybe(small(n, 3 * hidden))]
        attributes["input_forget"] = maybe(flag())
    if op == "GRU":
        attributes["linear_before_reset"] = maybe(flag())
    return Node(op, inputs, attributes, outputs=2 + (op == "LSTM"))


@sweep(4)
def attention():
    dtype, batch, shared, queries, keys, past = (
        pick(f32, f32, f16),
        between(1, 2),
        between(1, 2),
        between(1, 4),
        between(1, 5),
        pick(0, 0, 2),
    )
    heads, flat = shared * between(1, 2), flag()
    head = lambda n, length, width: values(dtype, *([batch, length, n * width] if flat else [batch, n, length, width]))
    mask = maybe(values(pick(bool, dtype), *pick([], [heads], [batch, 1], [1, heads]), queries, keys + past))
    cache = [values(dtype, batch, shared, past, width) if past else None for width in (4, 3)]
    filled = None if past else maybe(i64(several(batch, 0, keys)))
    attributes = {
        "is_causal": maybe(flag()),
        "scale": maybe(0.7),
        "softcap": maybe(1.5),
        "qk_matmul_output_mode": maybe(between(0, 3)),
        "softmax_precision": maybe(1),
        "left_window_size": maybe(between(-1, 2)),
        "right_window_size": maybe(between(-1, 2)),
    }
    if flat:
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
    inputs = [head(heads, queries, 4), head(shared, keys, 4), head(shared, keys, 3), mask, *cache, filled]
    scores = flag() and filled is None
    return Node("Attention", inputs, attributes, opset=25, outputs=4 if scores else 3 if past else 1)


@sweep(1)
def rotary_embedding():
    dtype, turned, flat, placed = pick(f32, f16), pick(None, 0, 4, 8), flag(), flag()
    x = values(dtype, *([2, 3, 16] if flat else [2, 2, 3, 8]))
    tables = [values(dtype, *([9] if placed else [2, 3]), (turned or 8) // 2) for _ in range(2)]
    attributes = {
        "interleaved": maybe(flag()),
        "rotary_embedding_dim": turned,
        "num_heads": 2 if flat or turned else None,
    }
    return Node("RotaryEmbedding", [x, *tables, rng.integers(0, 9, (2, 3)) if placed else None], attributes, opset=23)


@sweep(3)
def quantisation():
    shape, dtype, kind = (
        some_shape(1, 3, empty=False),
        pick(f32, f32, f16),
        pick(i8, u8, np.int16, np.uint16, ml_dtypes.int4, ml_dtypes.uint4, i32),
    )
    axis, block = some_axis(len(shape)), pick(None, None, 2, 3)
    sizes = pick([], [1], [shape[axis]])
    if block:
        sizes = list(shape)
        sizes[axis] = -(-shape[axis] // block)
    codes = lambda *shape: np.asarray(rng.integers(0, 8, shape)).astype(kind)
    scale, attributes = scales(*sizes, dtype=dtype), {"axis": axis, "block_size": block}
    return pick(
        Node(
            "QuantizeLinear",
            [values(dtype, *shape) * dtype(4), scale, maybe(codes(*sizes))],
            attributes,
            opset=pick(21, 23),
            steps=int(dtype is f16),
        ),
        Node("DequantizeLinear", [codes(*shape), scale, None if kind is i32 else maybe(codes(*sizes))], attributes),
        Node("DynamicQuantizeLinear", [values(f32, *shape) * f32(pick(0, 1, 1)) + f32(pick(0, 5, -5))], outputs=3),
    )


@sweep(2)
def integer_products():
    left, right, columns = pick(u8, i8), pick(u8, i8), pick([], [3])
    a, b, window = values(left, *some_shape(0, 1), 2, 5), values(right, 5, 3), several(2, 1, 3)
    x, w = values(left, 2, 4, 5, 6), values(right, 3, 4, *window)
    rest = [scales(*columns), np.full(columns, values(right)), f32(9), values(left)]
    return pick(
        Node("MatMulInteger", [a, b, maybe(values(left)), maybe(values(right, *columns))]),
        Node("QLinearMatMul", [a, scales(), values(left), b, *rest], steps=1),
        Node(
            "ConvInteger",
            [x, w, maybe(values(left)), maybe(values(right))],
            dict(group=1, kernel_shape=window, **path(2, window)),
        ),
        Node(
            "QLinearConv",
            [x, scales(), values(left), w, *rest, maybe(values(i32, 3) * 99)],
            dict(group=1, kernel_shape=window, **path(2, window)),
            steps=1,
        ),
    )


@sweep(2)
def signals():
    dtype, parts, inverse = pick(f32, f64), between(1, 2), flag()
    half = flag() if parts == 1 + inverse else 0
    x, signal, frame = values(dtype, 2, between(2, 9), between(2, 6), parts), values(dtype, 2, 20, 1), between(2, 8)
    return pick(
        Node(
            "DFT",
            [x, None if half and inverse else maybe(i64(between(2, 10))), maybe(i64(pick(1, 2, -2, -3)))],
            {"inverse": inverse, "onesided": half},
        ),
        Node("DFT", [x, maybe(i64(between(2, 10)))], {"inverse": inverse, "axis": maybe(between(1, 2))}, opset=17),
        Node(
            "STFT", [signal, i64(between(1, 4)), maybe(values(dtype, frame)), i64(frame)], {"onesided": maybe(flag())}
        ),
        Node(
            pick("HannWindow", "HammingWindow", "BlackmanWindow"),
            [i64(between(2, 9))],
            {"periodic": maybe(flag()), "output_datatype": maybe(11)},
        ),
        Node(
            "MelWeightMatrix",
            [i64(between(2, 9)), i64(pick(16, 64)), i64(8000), f32(pick(0, 80)), f32(pick(3000, 4000))],
            {"output_datatype": maybe(11)},
        ),
    )


@sweep(2)
def newest_opsets():
    dtype, rows, groups, turned = pick(f32, f16), pick(0, 1, 2, 7, 40), between(1, 5), flag()
    weights, choices = (
        values(dtype, groups, *[4, 3][:: 1 - 2 * turned]),
        np.minimum(rng.integers(0, pick(groups, 9), (rows, 2)), groups - 1),
    )
    shape, window, dilation = some_shape(1, 3), between(1, 4), between(1, 3)
    radix = pick(2, 3, 5, 200)
    packing = pick({"bits": pick(1, 3, 8)}, {"radix": radix, "group_size": between(1, 7)})
    codes = np.asarray(rng.integers(0, packing.get("radix") or 2 ** packing["bits"], shape), u8)
    kind = pick(*NUMBERS)
    node = pick(
        Node(
            "GroupedMatMul",
            [values(dtype, rows, 4), weights, choices, maybe(values(dtype, groups, 3))],
            {"transB": turned},
        ),
        Node(
            "CausalConvWithState",
            [
                values(dtype, 2, 3, between(0, 5)),
                values(dtype, 3, 1, window),
                maybe(values(dtype, 3)),
                maybe(values(dtype, 2, 3, (window - 1) * dilation)),
            ],
            {"dilation": dilation, "activation": pick(None, "none", "silu")},
            outputs=2,
        ),
        Node("LogCumSumExp", [values(dtype, *shape) * dtype(30)], {"axis": some_axis(len(shape))}),
        Node("Pack", [codes], dict(axis=some_axis(len(shape)), output_type=pick(None, 2, 12), **packing)),
        Node(
            "ScatterND",
            [values(kind, 3, 2), rng.integers(-3, 3, (5, 1)).astype(i32), values(kind, 5, 2)],
            {"reduction": "mean"},
        ),
    )
    node.opset, node.judge = 29, by_reference
    return node


@sweep(5)
def gguf():
    name = pick(*(name for name in GGUF_FORMATS if not name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3"))))
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    # Without these two bits, no byte makes a float that is huge or not finite.
    data = values(u8, 4 * size) & u8(pick(0xFF, 0xBF) if "fp4" not in name else 0x7F)
    attributes = {"format": name, "shape": [2, 2 * elements], "output_dtype": 1}
    return Node("DequantizePacked", [data], attributes, opset=29, judge=by_reference)


@sweep(2)
def features():
    dtype, shape = pick(f32, f64, i32, i64), pick([4], [3, 4])
    x, numbers = values(dtype, *shape), lambda n: values(f32, n).tolist()
    missing = np.where(values(bool, *shape), x, np.nan).astype(f32)
    ml = lambda op, inputs, **attributes: Node(f"ai.onnx.ml.{op}", inputs, attributes)
    return pick(
        ml("ArrayFeatureExtractor", [x, rng.integers(0, 4, pick([1], [3], [2, 2]))]),
        ml("Binarizer", [x], threshold=maybe(0.5)),
        ml("Scaler", [x], **dict(zip(("offset", "scale"), values(f32, 2, pick(1, 4)).tolist()))),
        ml("Normalizer", [x], norm=pick("MAX", "L1", "L2")),
        ml("Imputer", [missing], imputed_value_floats=numbers(pick(1, 4)), replaced_value_float=float("nan")),
        ml("Imputer", [x.astype(i64)], imputed_value_int64s=several(pick(1, 4), 50, 60), replaced_value_int64=maybe(1)),
        ml(
            "OneHotEncoder",
            [np.asarray(rng.integers(0, 4, shape), dtype)],
            cats_int64s=pick([3, 1], [2, 0, 3, 1]),
            zeros=flag(),
        ),
        ml("FeatureVectorizer", [x, x], inputdimensions=several(2, 2, 6)),
    )


@sweep(1)
def linear_regressor():
    targets = between(1, 3)
    attributes = {
        "coefficients": values(f32, 4 * targets).tolist(),
        "intercepts": maybe(values(f32, targets).tolist()),
        "targets": targets,
    }
    return Node("ai.onnx.ml.LinearRegressor", [values(f32, *pick([4], [3, 4]))], attributes)


@sweep(1)
def constants():
    """Random ops are drawn with no spread, so that their results are known."""
    dtype, shape, like = pick(1, 10, 11), several(2, 1, 3), values(f32, 2, 3)
    still, point = (
        {"dtype": dtype, "mean": 1.5, "scale": 0.0, "seed": 1.0},
        {"dtype": dtype, "low": 2.5, "high": 2.5, "seed": 1.0},
    )
    filled = lambda value, sizes: lambda: [np.full(sizes, value, {1: f32, 10: f16, 11: f64}[dtype])]
    return pick(
        expecting(Node("RandomNormal", [], dict(shape=shape, **still)), filled(1.5, shape)),
        expecting(Node("RandomNormalLike", [like], still), filled(1.5, like.shape)),
        expecting(Node("RandomUniform", [], dict(shape=shape, **point)), filled(2.5, shape)),
        expecting(
            Node("Multinomial", [like * f32(1e6)], {"dtype": 7, "sample_size": 4, "seed": 1.0}),
            lambda: [like.argmax(1)[:, None].repeat(4, 1)],
        ),
        Node("Constant", [], {"value_floats": like[0].tolist()}),
    )


@sweep(1)
def precisions():
    x, scale, cache = values(f16, 4, 9) * f16(9), scales(dtype=f16), values(f32, 2, 5, 4)
    axis = between(1, 2)
    update = np.take(cache, [0, 1], axis) + 1
    return pick(
        Node("QuantizeLinear", [x, scale, values(i8)], {"precision": pick(1, 10), "saturate": 1}, opset=23, steps=1),
        Node("DequantizeLinear", [values(i8, 3), scale], {"output_dtype": 1}, opset=23, judge=by_reference),
        Node("Range", [f16(1), f16(3000), f16(pick(1, 3))], {"stash_type": 1}, opset=27, judge=by_reference),
        Node(
            "TensorScatter", [cache, update, i64([2, 1])], {"axis": axis, "mode": pick("linear", "circular")}, opset=24
        ),
    )
