"""The kinds of random node for ONNX Runtime's own domain."""

import ml_dtypes
import numpy as np
from draws import (
    Node,
    between,
    expecting,
    f16,
    f32,
    flag,
    i8,
    i32,
    i64,
    maybe,
    narrower,
    pick,
    rng,
    run,
    scales,
    several,
    some_axis,
    some_shape,
    sweep,
    u8,
    values,
)
from sweeps_standard import path


def own(op, inputs, outputs=1, steps=0, **attributes):
    return Node(f"com.microsoft.{op}", inputs, attributes, outputs=outputs, steps=steps)


@sweep(3)
def fused():
    dtype, window = pick(f32, f32, f16), several(2, 1, 3)
    x, row = values(dtype, 2, 3, 8), lambda: values(dtype, 8)
    turns = {name: flag() for name in ("transA", "transB")}
    cube = lambda: values(dtype, 3, 3, 3)
    activation, count = pick(
        (None, 0), ("Relu", 0), ("Tanh", 0), ("Sigmoid", 0), ("LeakyRelu", 1), ("Clip", 2), ("HardSigmoid", 2)
    )
    parameters = [0.2, 0.7][:count] or None
    tokens = lambda n: np.asarray(rng.integers(0, n, (2, 3)), i32)
    segments = flag()
    return pick(
        own(pick("Gelu", "QuickGelu", "FastGelu"), [x]),
        own("QuickGelu", [x], alpha=1.0),
        own(pick("BiasGelu", "FastGelu"), [x, row()]),
        own("FusedMatMul", [cube(), cube()], alpha=maybe(0.3), transBatchA=flag(), transBatchB=flag(), **turns),
        own("TransposeMatMul", [cube(), cube()], alpha=maybe(0.3), **turns),
        own(
            "FusedGemm",
            [cube()[0], cube()[0], maybe(values(dtype, 3))],
            alpha=maybe(0.3),
            beta=maybe(2.0),
            **turns,
            **pick(
                {"activation": "Relu"},
                {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.8},
                {"activation": "HardSigmoid", "activation_alpha": 0.3, "activation_beta": 0.4},
            ),
        ),
        own(
            "FusedConv",
            [values(dtype, 2, 2, 5, 6), values(dtype, 4, 1, *window), maybe(values(dtype, 4))],
            group=2,
            kernel_shape=window,
            activation=activation,
            activation_params=parameters,
            **path(2, window),
        ),
        own(
            "SkipLayerNormalization",
            [x, values(dtype, *pick([2], [1], []), 3, 8), row(), maybe(row()), maybe(row())],
            outputs=pick(1, 4),
            epsilon=maybe(0.1),
        ),
        own(
            "SkipSimplifiedLayerNormalization",
            [x, values(dtype, 2, 3, 8), row(), maybe(row())],
            outputs=pick(1, 4),
            epsilon=maybe(0.1),
        ),
        own(
            "EmbedLayerNormalization",
            [
                tokens(9),
                tokens(2) if segments else None,
                values(dtype, 9, 8),
                values(dtype, 5, 8),
                values(dtype, 2, 8) if segments else None,
                row(),
                row(),
                maybe(i32([[1, 1, 0], [1, 0, 0]])),
                maybe(tokens(5)[: between(1, 2)]),
            ],
            outputs=between(2, 3),
            epsilon=maybe(0.1),
        ),
    )


@sweep(5)
def quantised():
    kind, shape, window, last = pick(u8, i8), some_shape(1, 3, empty=False), several(2, 1, 3), flag()
    triple = lambda *shape: [values(kind, *shape), scales(), values(kind)]
    result = lambda scale=0.05: [f32(scale), values(kind)]
    loose = lambda inputs: [*inputs[:-1], maybe(inputs[-1])]
    pooling = {key: value for key, value in path(2, window).items() if key != "dilations"}
    columns, turns = pick([], [3]), {name: flag() for name in ("transA", "transB")}
    weights = [values(i8, 3, 3), scales(*columns), np.zeros(columns, i8)]
    quantises = lambda op, inputs, **attributes: own(op, inputs, steps=1, **attributes)
    tables = [values(kind, *sizes) for sizes in ([9, 8], [5, 8], [2, 8], [8], [8])]
    tokens = lambda n: np.asarray(rng.integers(0, n, (2, 3)), i32)
    return pick(
        quantises(
            pick("QLinearAdd", "QLinearMul"),
            loose(triple(*shape)) + loose(triple(*narrower(shape))) + loose(result(0.2)),
        ),
        quantises("QLinearSigmoid", loose(triple(*shape)) + loose(result(1 / 256))),
        quantises("QLinearLeakyRelu", loose(triple(*shape)) + loose(result()), alpha=maybe(0.3)),
        quantises(
            "QLinearSoftmax",
            [*triple(*shape), f32(1 / 256), kind(np.iinfo(kind).min)],
            axis=maybe(some_axis(len(shape))),
            opset=pick(11, 13),
        ),
        quantises(
            "QLinearAveragePool",
            triple(2, 5, 6, 4) + result(),
            kernel_shape=window,
            channels_last=last,
            ceil_mode=flag() if pooling["auto_pad"] != "VALID" else 0,
            count_include_pad=flag(),
            **pooling,
        ),
        quantises("QLinearGlobalAveragePool", triple(2, 5, 6, 4) + result(), channels_last=last),
        quantises(
            "QLinearWhere", [values(bool, *narrower(shape)), *triple(*shape), *triple(*narrower(shape)), *result()]
        ),
        quantises("QLinearConcat", result() + triple(*shape) + triple(*shape), axis=some_axis(len(shape))),
        quantises(
            "QLinearConv",
            [*triple(2, 4, 5, 4), values(i8, 3, 4, *window), *weights[1:], *result(5), maybe(values(i32, 3))],
            channels_last=last,
            group=1,
            kernel_shape=window,
            **path(2, window),
        ),
        quantises(
            "QGemm",
            [*triple(3, 3), *weights, maybe(values(i32, 3) * 99), *pick([], result(2))],
            alpha=maybe(0.5),
            **turns,
        ),
        own("NhwcMaxPool", [values(kind, 2, 5, 6, 3)], kernel_shape=window, ceil_mode=0, **path(2, window)),
        own(
            "MatMulIntegerToFloat",
            [
                values(kind, 2, 2, 3),
                weights[0],
                scales(),
                weights[1],
                maybe(values(kind)),
                maybe(values(i8, *columns)),
                maybe(values(f32, 3)),
            ],
        ),
        own(
            "DynamicQuantizeMatMul",
            [values(f32, 2, 2, 3), *weights[:2], maybe(values(i8, *columns)), maybe(values(f32, 3))],
        ),
        own("QuantizeLinear", [values(f32, 2, 3), scales(*columns), values(pick(kind, np.int16), *columns)], axis=1),
        own("DequantizeLinear", [values(kind, 2, 3), scales(*columns), values(kind, *columns)], axis=1),
        own(
            "QEmbedLayerNormalization",
            [tokens(9), tokens(2), *tables, maybe(i32([[1, 1, 0], [1, 0, 0]])), *scales(5), *values(kind, 5)],
            outputs=2,
            epsilon=maybe(0.1),
        ),
    )


@sweep(3)
def blockwise():
    dtype, bits, block, k, n = pick(f32, f32, f16), pick(2, 4, 8), pick(16, 32), pick(16, 40, 64, 71), between(1, 5)
    blocks, x = -(-k // block), values(dtype, *some_shape(1, 2, empty=False), k)
    zeros = pick(None, values(u8, n, -(-blocks * bits // 8)), np.asarray(rng.integers(0, 2**bits, (n, blocks)), dtype))
    owners = (
        i32(rng.integers(0, blocks, k)) if (bits, k % block) == (4, 0) and zeros is None else None
    )  # its kernel is right only there
    nibbles = pick(ml_dtypes.int4, ml_dtypes.uint4)
    codes = lambda *shape: np.asarray(rng.integers(0, 8, shape)).astype(nibbles)
    blocked, gathered = between(0, 1), between(0, 1)
    sizes = [5, k][:: 2 * blocked - 1]
    parameters = [5, blocks][:: 2 * blocked - 1]
    indices = np.asarray(rng.integers(-6, 6, some_shape(1, 2)), pick(i32, i64))
    return pick(
        own(
            "MatMulNBits",
            [
                x,
                values(u8, n, blocks, block * bits // 8),
                scales(n, blocks, dtype=dtype) / dtype(2**bits / 4),
                zeros,
                owners,
                maybe(values(dtype, n)),
            ],
            K=k,
            N=n,
            bits=bits,
            block_size=block,
        ),
        own(
            "MatMulBnb4",
            [x, values(u8, (n * k + 1) // 2), scales(-(-n * k // block), dtype=dtype)],
            K=k,
            N=n,
            block_size=block,
            quant_type=flag(),
            transB=maybe(1),
        ),
        own(
            "GatherBlockQuantized",
            [codes(*sizes), indices, scales(*parameters, dtype=dtype), maybe(codes(*parameters))],
            block_size=block,
            gather_axis=gathered,
            quantize_axis=blocked,
        ),
        own(
            "GatherBlockQuantized",
            [
                values(u8, 5, blocks * block * bits // 8),
                indices,
                scales(5, blocks, dtype=dtype),
                maybe(values(u8, 5, -(-blocks * bits // 8))),
            ],
            block_size=block,
            bits=bits,
        ),
    )


def key_mask(batch, queries, keys):
    """Hides no first key, so that every query sees one."""
    seen = (rng.random((batch, queries, keys)) < 0.7).astype(i32)
    seen[..., 0] = 1
    return pick(None, i32(several(batch, 1, keys)), seen[:, 0], seen)


@sweep(2)
def projected_attention():
    dtype, batch, length, past = pick(f32, f32, f16), between(1, 2), between(1, 4), pick(0, 0, 2)
    sizes = None if past else maybe([4, 4, 6])
    width, cache = sum(sizes or [12]), values(dtype, 2, batch, 2, past, 2) if past else None
    attributes = {
        "num_heads": 2,
        "unidirectional": maybe(flag()),
        "scale": maybe(0.7),
        "mask_filter_value": maybe(-3.0),
    }
    ends = i32(several(batch, length + past - 1, length + past) + [0] * batch)
    mask, bias = (
        pick(key_mask(batch, length, length + past), ends),
        maybe(values(dtype, pick(1, batch), pick(1, 2), length, length + past)),
    )
    columns = pick([], [12])
    quantised = [
        values(u8, batch, length, 5),
        values(i8, 5, 12),
        values(f32, 12),
        f32(0.01),
        scales(*columns) / 9,
        mask,
        maybe(values(u8)),
        maybe(values(i8, *columns)),
        cache,
    ]
    return pick(
        own(
            "Attention",
            [
                values(dtype, batch, length, 5),
                values(dtype, 5, width) / dtype(2),
                values(dtype, width),
                mask,
                cache,
                bias,
            ],
            outputs=1 + (past > 0),
            qkv_hidden_sizes=sizes,
            **attributes,
        ),
        own("QAttention", quantised, outputs=1 + (past > 0), **attributes),
    )


@sweep(4)
def multi_head_attention():
    dtype, batch, queries, keys, past = pick(f32, f32, f16), between(1, 2), between(1, 4), between(1, 4), pick(0, 0, 2)
    by_heads, width = not past and not between(0, 3), 4 if past else pick(4, 6)
    shape = lambda width: [batch, 2, keys, width // 2] if by_heads else [batch, keys, width]
    cache = [values(dtype, batch, 2, past, 2) if past else None for _ in range(2)]
    inputs = [
        values(dtype, batch, queries, 4),
        values(dtype, *shape(4)),
        values(dtype, *shape(width)),
        maybe(values(dtype, 8 + width)),
        key_mask(batch, queries, keys + past),
        maybe(values(dtype, pick(1, batch), pick(1, 2), queries, keys + past)),
        *cache,
    ]
    outputs = pick(3, 4) if past else pick(1, 1, 3) if not by_heads else 1
    return own(
        "MultiHeadAttention",
        inputs,
        outputs=outputs,
        num_heads=2,
        unidirectional=maybe(flag()),
        scale=maybe(0.7),
        mask_filter_value=maybe(-3.0),
    )


@sweep(6)
def group_query_attention():
    dtype, batch, length, past, shared = pick(f32, f32, f16), between(1, 2), between(1, 4), pick(0, 3), between(1, 2)
    heads, total, rotary, causal = shared * between(1, 2), past + length, flag(), pick(None, None, 1, 0)
    qkv = [values(dtype, batch, length, n * 16) for n in (heads, shared, shared)]
    if flag():
        qkv = [np.concatenate(qkv, 2), None, None]
    cache = [values(dtype, batch, shared, past, 16) for _ in range(2)] if past or flag() else [None, None]
    lengths = [total] + [between(2, total) if past and length == 1 else total for _ in range(batch - 1)]
    width = pick(8, 8, 4)
    tables = [values(dtype, 12, width) if rotary else None for _ in range(2)]
    positions = maybe(np.asarray(rng.integers(0, 12, (batch, length)))) if rotary else None
    bias, sink = maybe(values(dtype, pick(1, batch), pick(1, heads), length, total)), maybe(values(dtype, heads))
    counts = i32([length] * batch) if cache[0] is not None and not between(0, 3) else None
    scores = pick(None, None, 1, 2)
    inputs = [
        *qkv,
        *cache,
        i32(lengths) - 1,
        i32(total),
        *tables,
        positions,
        bias,
        sink,
        None,
        None,
        None,
        None,
        counts,
    ]
    return own(
        "GroupQueryAttention",
        inputs,
        outputs=4 if scores else 3,
        num_heads=heads,
        kv_num_heads=shared,
        scale=maybe(0.2),
        softcap=maybe(1.5),
        causal=causal,
        do_rotary=rotary,
        rotary_interleaved=maybe(flag()),
        local_window_size=pick(None, -1, 1, 2),
        smooth_softmax=maybe(flag()),
        qk_output=scores,
    )


@sweep(1)
def runtime_rotary_embedding():
    dtype, turned, flat = pick(f32, f16), pick(None, 4, 8), flag()
    x, tables = values(dtype, *([2, 3, 16] if flat else [2, 2, 3, 8])), values(dtype, 2, 9, (turned or 8) // 2)
    positions = pick(i64([between(0, 5)]), rng.integers(0, 9, (2, 3)))
    return own(
        "RotaryEmbedding",
        [x, positions, *tables],
        interleaved=maybe(flag()),
        rotary_embedding_dim=turned,
        num_heads=2 if turned else None,
        scale=maybe(2.0),
    )


@sweep(1)
def quantised_lstm():
    steps = scales(2, 1) / 9, values(i8, 2, 1) // 16
    inputs = [
        values(f32, 1, 2, 4),
        values(i8, 1, 4, 8),
        values(i8, 1, 2, 8),
        maybe(values(f32, 1, 16)),
        None,
        maybe(values(f32, 1, 2, 2)),
        maybe(values(f32, 1, 2, 2)),
        None,
    ]
    functions = pick(
        {}, {"activations": ["HardSigmoid", "Tanh", "Elu"], "activation_alpha": [0.3, 0.7], "activation_beta": [0.4]}
    )
    return own(
        "DynamicQuantizeLSTM",
        [*inputs, steps[0][0], steps[1][0], steps[0][1], steps[1][1]],
        outputs=3,
        hidden_size=2,
        clip=maybe(0.5),
        input_forget=flag(),
        **functions,
    )


@sweep(4)
def blocked_layout():
    """The counts of channels suit a block of 8 or 16, and show neither."""
    window, last = several(2, 1, 3), flag()
    x, pooling = values(f32, 2, 32, 8, 9), dict(kernel_shape=window, ceil_mode=0, **path(2, window))
    channels, group, each = pick((3, 1, 3), (32, 1, 32), (32, 2, 16), (32, 32, 1))
    activation = pick({}, {"activation": "Relu"}, {"activation": "HardSigmoid", "activation_params": [0.2, 0.5]})
    blocked = lambda op, inputs, **attributes: own(f"nchwc.{op}", inputs, **attributes)
    return pick(
        blocked("ReorderInput", [values(f32, 2, 28, 3, 28)], channels_last=last),
        blocked("ReorderOutput", [x], channels=between(25, 32), channels_last=last),
        blocked(
            "Conv",
            [x[:, :channels], values(f32, 32, each, *window), maybe(values(f32, 32))],
            group=group,
            kernel_shape=window,
            **path(2, window),
            **activation,
        ),
        blocked("Conv", [x, values(f32, 32, 32, 1, 1), values(f32, 32), values(f32, *x.shape)], **activation),
        blocked("MaxPool", [x], **pooling),
        blocked("AveragePool", [x], count_include_pad=flag(), **pooling),
        blocked(pick("GlobalMaxPool", "GlobalAveragePool"), [x]),
        blocked(
            "Upsample",
            [x],
            scales=[1, 1, *several(2, 1, 3)],
            **pick(
                {},
                {"mode": "linear", "coordinate_transformation_mode": pick("asymmetric", "align_corners", "half_pixel")},
            ),
        ),
    )


def to_last(x):
    return np.moveaxis(x, 1, -1)


@sweep(4)
def images_for_gpu():
    x, gain, bias, window = values(f32, 2, 4, 5, 6), values(f32, 4), values(f32, 4), several(2, 1, 3)
    w, sliding = values(f32, 4, 2, *window), dict(group=2, kernel_shape=window, **path(2, window))
    convolved = lambda: to_last(run(Node("Conv", [x, w, bias], sliding)))
    last, swish = flag(), flag()
    laid = to_last if last else np.asarray
    norm = {"activation": swish, "channels_last": last, "epsilon": 0.1, "groups": 2}
    skip = pick(values(f32, 2, 4), values(f32, *x.shape))
    total = x + (skip if skip.ndim == 4 else skip[..., None, None]) + bias[:, None, None]
    rows = values(f32, 2, 3, 4)

    def normalised(x):
        y = run(Node("GroupNormalization", [x, gain, bias], {"num_groups": 2, "epsilon": 0.1}))
        return laid(y / (1 + np.exp(-y)) if swish else y)

    return pick(
        expecting(own("NhwcConv", [to_last(x), to_last(w), bias], **sliding), lambda: [convolved()]),
        expecting(
            own("NhwcFusedConv", [to_last(x), w, bias], activation="Clip", activation_params=[-1.0, 2.0], **sliding),
            lambda: [convolved().clip(-1, 2)],
        ),
        expecting(own("GroupNorm", [laid(x), gain, bias], **norm), lambda: [normalised(x)]),
        expecting(
            own(
                "SkipGroupNorm", [laid(x), gain, bias, laid(skip) if skip.ndim == 4 else skip, bias], outputs=2, **norm
            ),
            lambda: [normalised(total), laid(total)],
        ),
        expecting(own("BiasAdd", [rows, bias, rows * 2]), lambda: [rows * 3 + bias]),
        expecting(
            own("BiasSplitGelu", [rows, bias]),
            lambda: [(rows + bias)[..., :2] * run(Node("Gelu", [(rows + bias)[..., 2:]]))],
        ),
    )


def relative_bias(table, length, both, reach):
    """As T5's own code has it."""
    ahead, buckets = np.arange(length) - np.arange(length)[:, None], len(table) // (1 + both)
    distance, exact = np.abs(ahead) if both else np.maximum(-ahead, 0), buckets // 2
    far = exact + (np.log(np.maximum(distance, 1) / exact) / np.log(reach / exact) * (buckets - exact)).astype(i64)
    bucket = np.where(distance < exact, distance, np.minimum(far, buckets - 1)) + (ahead > 0) * both * buckets
    return table[bucket].transpose(2, 0, 1)[None]


@sweep(4)
def attention_for_gpu():
    lengths, length = i32(several(2, 1, 4)), 4
    real = np.arange(length) < lengths[:, None]
    offsets, ends = np.argsort(~real.ravel(), kind="stable").astype(i32).reshape(2, length), i32([0, *lengths.cumsum()])
    x, w, b, bias = (
        values(f32, 2, length, 4),
        values(f32, 4, 14),
        values(f32, 14),
        maybe(values(f32, 2, 2, length, length)),
    )
    heads, packed = {"num_heads": 2, "scale": 0.6}, values(f32, 2, length, 2, 3, 2)
    q, k, v = (packed[:, :, :, i].reshape(2, length, 4) for i in range(3))
    separate = lambda mask=None, bias=None: run(own("MultiHeadAttention", [q, k, v, b[:12], mask, bias], **heads))
    projected = lambda: run(own("Attention", [x, w, b, lengths, None, bias], qkv_hidden_sizes=[4, 4, 6], **heads))
    table, both, reach, far = values(f32, 8, 2), flag(), pick(11, 23), between(1, 30)

    wide, gains = values(f32, 3, 1, 3, 16), values(f32, 2, 8)
    epsilons = pick({"qk_norm_epsilon": 0.1}, {"q_norm_epsilon": 0.1, "k_norm_epsilon": 0.1})
    by_head = lambda x, gain: run(
        Node("RMSNormalization", [x.reshape(-1, 8), gain], {"epsilon": 0.1}, opset=23)
    ).reshape(x.shape)
    grouped = lambda q, k, *more, **given: own(
        "GroupQueryAttention",
        [q, k, wide[2], None, None, i32([2]), i32(3), *more],
        outputs=3 - 2 * bool(more),
        num_heads=2,
        kv_num_heads=2,
        **given,
    )
    return pick(
        expecting(
            own("RemovePadding", [x, lengths], outputs=4), lambda: [x[real], offsets, ends, lengths.max(keepdims=True)]
        ),
        expecting(own("RestorePadding", [x[real], offsets]), lambda: [x * real[..., None]]),
        expecting(
            own("PackedAttention", [x[real], w, b, offsets, ends, bias], qkv_hidden_sizes=[4, 4, 6], **heads),
            lambda: [projected()[real]],
        ),
        expecting(
            own(
                "PackedMultiHeadAttention",
                [*pick([q[real], k[real], v[real]], [packed[real], None, None]), b[:12], offsets, ends, bias],
                **heads,
            ),
            lambda: [separate(lengths, bias)[real]],
        ),
        expecting(
            own("MultiHeadAttention", [*pick([packed, None], [q, packed[:, :, :, 1:]]), None, b[:12]], **heads),
            lambda: [separate()],
        ),
        expecting(
            own("MultiHeadAttention", [q, k, v, b[:12], i32([*lengths, 0, 4, 8, 0, 4, 8])], **heads),
            lambda: [separate(lengths)],
        ),
        expecting(
            own(
                "RelativePositionBias",
                [table.T.reshape(8, 2), i64(far), i64(far)],
                is_bidirectional=both,
                max_distance=reach,
            ),
            lambda: [relative_bias(table, far, both, reach)],
        ),
        expecting(
            grouped(*wide[:2], *[None] * 7, *gains, **epsilons),
            lambda: [run(grouped(by_head(wide[0], gains[0]), by_head(wide[1], gains[1])))],
        ),
    )
