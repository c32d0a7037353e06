"""Writes a Llama with seeded weights, in the form that onnxruntime-genai's builder gives it.

seeded_llama.py FILE DTYPE LAYERS WIDTH HEADS SHARED_HEADS HIDDEN VOCABULARY
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

POSITIONS = 2048
PAGE = 4096


def graph_text(dtype: str, layers: int, width: int, heads: int, shared: int) -> str:
    cache = f"{dtype}[batch, {shared}, past, {width // heads}]"
    kinds = [f"{i}.{kind}" for i in range(layers) for kind in ("key", "value")]
    inputs = ["int64[batch, tokens] input_ids", "int64[batch, total] attention_mask"]
    inputs += [f'{cache} "past_key_values.{kind}"' for kind in kinds]
    outputs = [f"{dtype}[batch, tokens, words] logits"]
    outputs += [f'{cache.replace("past", "total")} "present.{kind}"' for kind in kinds]
    norm = "com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-5>"
    attend = f"com.microsoft.GroupQueryAttention <num_heads = {heads}, kv_num_heads = {shared}, do_rotary = 1>"
    body = """one = Constant <value = int64 {1}> () axes = Constant <value = int64[1] {1}> ()
        lengths = ReduceSum <keepdims = 0> (attention_mask, axes) ends = Sub (lengths, one) last = Cast <to = 6> (ends)
        shape = Shape (attention_mask) size = Gather (shape, one) total = Cast <to = 6> (size)
        sum0 = Gather (embedding, input_ids) x0 = SimplifiedLayerNormalization <epsilon = 1e-5> (sum0, gain0)"""
    for i in range(layers):
        past = f'"past_key_values.{i}.key", "past_key_values.{i}.value"'
        body += f"""
        qkv_{i} = MatMul (x{i}, qkv{i})
        a{i}, "present.{i}.key", "present.{i}.value" = {attend} (qkv_{i}, "", "", {past}, last, total, cos, sin)
        o{i} = MatMul (a{i}, out{i}) y{i}, "", "", half{i} = {norm} (sum{i}, o{i}, inner_gain{i})
        g{i} = MatMul (y{i}, gate{i}) u{i} = MatMul (y{i}, up{i})
        s{i} = Sigmoid (g{i}) t{i} = Mul (g{i}, s{i}) h{i} = Mul (t{i}, u{i}) d{i} = MatMul (h{i}, down{i})
        x{i + 1}, "", "", sum{i + 1} = {norm} (half{i}, d{i}, gain{i + 1})"""
    body += f"\nhead = Transpose <perm = [1, 0]> (embedding) logits = MatMul (x{layers}, head)"
    head = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'
    return f"{head} llama ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}"


def weight(name: str, shape: list[int], seed: int) -> Any:
    """A matrix keeps the scale of its input. The embedding is small, or each token would only predict itself."""
    if name in ("cos", "sin"):
        angles = np.arange(shape[0])[:, None] * 1e5 ** -(np.arange(shape[1]) / shape[1])
        return getattr(np, name)(angles)
    x = np.random.default_rng(seed).random(shape, np.float32)
    x -= 0.5
    if "gain" in name:
        return 1 + x / 4
    x *= 0.1 if name == "embedding" else (12 / shape[0]) ** 0.5
    return x


def write(path: Path, dtype: str, layers: int, width: int, heads: int, shared: int, hidden: int, words: int) -> None:
    features = width // heads
    shapes = {"embedding": [words, width], "gain0": [width]}
    shapes |= {name: [POSITIONS, features // 2] for name in ("cos", "sin")}
    for i in range(layers):
        shapes |= {f"qkv{i}": [width, width + 2 * shared * features], f"out{i}": [width, width]}
        shapes |= {f"gate{i}": [width, hidden], f"up{i}": [width, hidden], f"down{i}": [hidden, width]}
        shapes |= {f"inner_gain{i}": [width], f"gain{i + 1}": [width]}
    model = onnx.parser.parse_model(graph_text(dtype.replace("32", ""), layers, width, heads, shared))
    data, element = path.with_suffix(".data"), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    with data.open("wb") as file, ThreadPoolExecutor() as pool:
        made = pool.map(lambda name, seed: weight(name, shapes[name], seed).astype(dtype), shapes, range(len(shapes)))
        for name, array in zip(shapes, made, strict=True):
            file.seek(-file.tell() % PAGE, 1)
            tensor = model.graph.initializer.add(name=name, dims=shapes[name], data_type=element)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in ("location", data.name), ("offset", file.tell()), ("length", array.nbytes):
                tensor.external_data.add(key=key, value=str(value))
            file.write(array.data)
    path.write_bytes(model.SerializeToString())  # last, so that a file that exists is whole


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))
