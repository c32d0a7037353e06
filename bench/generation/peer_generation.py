"""peer_generation.py FILE: does the job in a file (see job.go) in ONNX Runtime or, on a GPU, in PyTorch.

It prints the library's name once it is ready. It answers each line, which has axle's prompts and texts, with its own outcomes.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]


def resident(field: str) -> int:
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith(field))


def shortfall(logits: Any, prompt: list[int], text: list[int]) -> float:
    """How far the worst of a text's tokens is from the likeliest, in standard deviations of its scores."""
    scores = np.asarray(logits[len(prompt) - 1 :], np.float32)
    return float(((scores.max(-1) - scores[np.arange(len(text)), text]) / scores.std(-1)).max())


class Runtime:
    """ONNX Runtime's CPU provider, with all its optimisations and as many threads as Go has."""

    def __init__(self, job: Job) -> None:
        import onnxruntime

        self.job, self.name, self.imported = job, f"ONNX Runtime {onnxruntime.__version__}", resident("VmRSS")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["GOMAXPROCS"])
        self.session = onnxruntime.InferenceSession(job["model"], options, providers=["CPUExecutionProvider"])
        self.inputs = {x.name: x for x in self.session.get_inputs()}
        self.caches = [name for name in self.inputs if name.startswith("past")]
        self.outputs = [self.session.get_outputs()[0].name] + ["present." + c.partition(".")[2] for c in self.caches]

    def head(self) -> int:
        """The size of a head, which onnxruntime-genai leaves free in the model and writes beside it."""
        config = Path(self.job["model"]).with_name("genai_config.json")
        return int(json.loads(config.read_text())["model"]["decoder"]["head_size"])

    def run(self, ids: list[int], cache: list[Any] | None = None) -> list[Any]:
        if cache is None:
            shapes = (self.inputs[name].shape for name in self.caches)
            cache = [np.zeros((1, s[1], 0, s[3] if isinstance(s[3], int) else self.head()), np.float32) for s in shapes]
        past = cache[0].shape[2] if cache else 0
        given = {
            "input_ids": np.array([ids]),
            "attention_mask": np.ones((1, past + len(ids)), np.int64),
            "position_ids": np.arange(past, past + len(ids))[None],
            "token_type_ids": np.zeros((1, len(ids)), np.int64),
        }
        feeds = {name: x for name, x in given.items() if name in self.inputs}
        return list(self.session.run(self.outputs, feeds | dict(zip(self.caches, cache, strict=True))))

    def measure(self) -> list[Job]:
        seconds, sums = [], []
        for prompt in self.job["prompts"]:
            began, ids, cache = time.perf_counter(), prompt, None
            for _ in range(self.job["tokens"]):
                logits, *cache = self.run(ids, cache)
                ids = [int(logits[0, -1].argmax())]
            if self.job["tokens"] == 0:
                sums.append(float(np.abs(self.run(prompt)[0][0, -1]).sum()))
            seconds.append(time.perf_counter() - began)
        return [{"seconds": seconds, "sums": sums, "resident": [resident("VmHWM") - self.imported]}]

    def logits(self, ids: list[int]) -> Any:
        return self.run(ids)[0][0]


class Torch:
    """The Llama of seeded_llama.py with a static cache. Each step is one CUDA graph, with eager or compiled layers."""

    def __init__(self, job: Job) -> None:
        import onnx
        import torch

        self.job, self.name, self.torch = job, f"PyTorch {torch.__version__}", torch
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        torch.set_grad_enabled(False)
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        graph = onnx.load(job["model"], load_external_data=False).graph
        data = np.memmap(Path(job["model"]).with_suffix(".data"), np.uint8, "c")
        w = {}
        for tensor in graph.initializer:
            offset, length = (int(entry.value) for entry in tensor.external_data[1:])
            array = data[offset : offset + length].view(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
            w[tensor.name] = torch.from_numpy(array.reshape(tensor.dims)).to(self.device)
        count, self.shared = len(graph.input) // 2 - 1, graph.input[2].type.tensor_type.shape.dim[1].dim_value
        self.embedding, self.cos, self.sin, self.gain = w["embedding"], w["cos"], w["sin"], w[f"gain{count}"]
        self.layers = []
        for i in range(count):
            matrices = w[f"qkv{i}"], w[f"out{i}"], torch.cat([w[f"gate{i}"], w[f"up{i}"]], 1), w[f"down{i}"]
            self.layers.append([w[f"gain{i}"], w[f"inner_gain{i}"], *(m.T.contiguous() for m in matrices)])
        compiled = torch.compile(self.layer, dynamic=False, fullgraph=True)
        self.ways = {"eager": self.generator(self.layer), "compiled": self.generator(compiled)}

    def layer(self, x: Any, at: Any, bias: Any, cos: Any, sin: Any, keys: Any, values: Any, *weights: Any) -> Any:
        torch, functional = self.torch, self.torch.nn.functional
        gain, inner_gain, qkv, out, gate_and_up, down = weights
        (batch, tokens, width), features = x.shape, keys.shape[-1]
        heads = functional.linear(functional.rms_norm(x, [width], gain, 1e-5), qkv).view(batch, tokens, -1, features)
        first, second = heads[:, :, : -self.shared].chunk(2, -1)
        turned = torch.cat([first * cos - second * sin, second * cos + first * sin], -1).transpose(1, 2)
        keys[:, :, at], values[:, :, at] = turned[:, -self.shared :], heads[:, :, -self.shared :].transpose(1, 2)
        # The heads that share keys are the rows of one matrix, so the cache is read once.
        q = turned[:, : -self.shared].reshape(batch, self.shared, -1, features)
        mixed = functional.scaled_dot_product_attention(q, keys, values, bias)
        x = x + functional.linear(mixed.reshape(batch, -1, tokens, features).transpose(1, 2).flatten(2), out)
        gate, up = functional.linear(functional.rms_norm(x, [width], inner_gain, 1e-5), gate_and_up).chunk(2, -1)
        return x + functional.linear(functional.silu(gate) * up, down)

    def new_cache(self, batch: int, length: int) -> list[list[Any]]:
        shape = batch, self.shared, length + -length % 16, 2 * self.cos.shape[1]
        return [[self.embedding.new_zeros(shape) for _ in range(2)] for _ in self.layers]

    def forward(self, layer: Callable[..., Any], ids: Any, at: Any, cache: list[list[Any]]) -> Any:
        torch, x, (_, _, room, features) = self.torch, self.embedding[ids], cache[0][0].shape
        seen = torch.arange(room, device=self.device) <= at[:, None]
        bias = torch.where(seen, 0, -torch.inf).to(x.dtype).repeat(x.shape[2] // features // self.shared, 1)
        cos, sin = self.cos[at][:, None], self.sin[at][:, None]
        for weights, own in zip(self.layers, cache, strict=True):
            x = layer(x, at, bias, cos, sin, *own, *weights)
        return torch.nn.functional.rms_norm(x, x.shape[2:], self.gain, 1e-5) @ self.embedding.T

    def generator(self, layer: Callable[..., Any]) -> Callable[[], None]:
        torch = self.torch
        prompts = torch.tensor(self.job["prompts"], device=self.device)
        cache = self.new_cache(len(prompts), prompts.shape[1] + self.job["tokens"])
        ids, at = prompts[:, :1].clone(), prompts.new_zeros(1)

        def step() -> None:
            ids.copy_(self.forward(layer, ids, at, cache).argmax(-1))
            at.add_(1)

        step()
        replay = step
        if self.device == "cuda":
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                step()
            replay = graph.replay

        def generate(tokens: int = self.job["tokens"]) -> None:
            places = torch.arange(prompts.shape[1], device=self.device)
            ids.copy_(self.forward(self.layer, prompts, places, cache)[:, -1:].argmax(-1))
            at.fill_(prompts.shape[1])
            for _ in range(1, tokens):
                ids.tolist()
                replay()
            ids.tolist()

        generate(2)
        return generate

    def measure(self) -> list[Job]:
        outcomes = []
        for way, generate in self.ways.items():
            began = time.perf_counter()
            generate()
            outcomes.append({"way": f"{way}, CUDA graph", "seconds": [time.perf_counter() - began]})
        return outcomes

    def logits(self, ids: list[int]) -> Any:
        given, at = self.torch.tensor([ids], device=self.device), self.torch.arange(len(ids), device=self.device)
        return self.forward(self.layer, given, at, self.new_cache(1, len(ids)))[0].cpu()


def main() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no reply
    job = json.loads(Path(sys.argv[1]).read_text())
    peer = Runtime(job) if job["device"] == "cpu" else Torch(job)
    print(json.dumps(peer.name), file=replies, flush=True)
    for line in sys.stdin:
        outcomes = peer.measure()
        outcomes[0]["shortfalls"] = [shortfall(peer.logits(p + text[:-1]), p, text) for p, text in json.loads(line)]
        print(json.dumps(outcomes), file=replies, flush=True)
    os._exit(0)  # tearing down a GPU's libraries takes seconds


if __name__ == "__main__":
    main()
