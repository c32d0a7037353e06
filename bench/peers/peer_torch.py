"""PyTorch, with float32 products in float32 and 16-bit products summed in float32.

Each workload runs in eager mode and under torch.compile, and each of those in a CUDA graph. A graph is captured
on the inputs themselves, so unlike mode="reduce-overhead" it checks no guards and copies nothing.
"""

import copy
import functools
import importlib
import math
import os
import threading
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # there is a process for each core already

import arrays
import torch
from serve import Function, Workload
from torch.nn import functional


def attention(q: Any, k: Any, v: Any, causal: bool) -> list[Any]:
    return [functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.shape[1] != k.shape[1])]


def linear_relu(x: Any, w: Any, b: Any) -> list[Any]:
    """Has cuBLASLt apply the ReLU. Its GELU is of no use here, as it is the tanh approximation."""
    return [torch.addmm(b, x, w).relu() if torch.compiler.is_compiling() else torch._addmm_activation(b, x, w)]


def transformer_layer(x: Any, *w: Any) -> list[Any]:
    """Mirrors harness/kinds.go."""
    batch, tokens, width = x.shape
    x = x.flatten(0, 1)
    qkv = torch.addmm(w[3], functional.layer_norm(x, [width], w[0], w[1], 1e-5), w[2].flatten(1))
    q, k, v = (part.transpose(1, 2) for part in qkv.view(batch, tokens, *w[2].shape[1:]).unbind(2))
    x = x + torch.addmm(w[5], attention(q, k, v, causal=True)[0].transpose(1, 2).reshape(-1, width), w[4])
    hidden = functional.gelu(torch.addmm(w[9], functional.layer_norm(x, [width], w[6], w[7], 1e-5), w[8]))
    return [(x + torch.addmm(w[11], hidden, w[10])).view(batch, tokens, width)]


def with_gradients(function: Function) -> Function:
    """Mirrors harness/kinds.go. If the function is compiled, so is its backward pass."""

    @torch.enable_grad()
    def both(*inputs: Any) -> list[Any]:
        leaves = [x.detach().requires_grad_() for x in inputs[:-1]]
        (y,) = function(*leaves)
        return [y.detach(), *torch.autograd.grad(y, leaves, inputs[-1])]

    return both


KINDS: dict[str, Function] = {
    "copy": lambda x: [-x],
    "add": lambda x, y: [x + y],
    "chain": lambda x, y: [(((x * y + 0.5).tanh() * x - y).abs() + 1).sqrt()],
    "exp": lambda x: [x.exp()],
    "tanh": lambda x: [x.tanh()],
    "row_sum": lambda x: [x.sum(-1)],
    "column_sum": lambda x: [x.sum(0)],
    "softmax": lambda x: [x.softmax(-1)],
    "layer_norm": lambda x, gain, bias: [functional.layer_norm(x, gain.shape, gain, bias, 1e-5)],
    "rms_norm": lambda x, gain: [functional.rms_norm(x, gain.shape, gain, 1e-5)],
    "transpose": lambda x: [x.t().contiguous()],
    "matmul": lambda x, y: [x @ y],
    "matmul_tn": lambda x, y: [x.mT @ y],
    "matmul_nt": lambda x, y: [x @ y.mT],
    "matmul_int8": lambda x, y: [torch._int_mm(x, y.mT)],
    "linear": lambda x, w, b: [torch.addmm(b, x, w)],
    "linear_relu": linear_relu,
    "linear_gelu": lambda x, w, b: [functional.gelu(torch.addmm(b, x, w))],
    "attention": lambda q, k, v: attention(q, k, v, causal=False),
    "causal_attention": lambda q, k, v: attention(q, k, v, causal=True),
    "transformer_layer": transformer_layer,
}
PIECE = 2**24  # elements made or digested at a time, since each takes several words meanwhile


def digits_loss(weights: Sequence[Any], images: Any, labels: Any) -> Any:
    w1, b1, w2, b2 = weights
    return functional.cross_entropy(torch.addmm(b2, functional.gelu(torch.addmm(b1, images, w1)), w2), labels)


class DigitsStep:
    """The optimiser owns the state, so only the first call reads it from its inputs."""

    optimiser: Any = None

    def __call__(self, *inputs: Any) -> list[Any]:
        if self.optimiser is None:
            self.weights = [w.requires_grad_() for w in inputs[:4]]
            self.labels = inputs[-1].long()
            self.optimiser = torch.optim.Adam(self.weights, lr=0.005, fused=True)
        self.optimiser.zero_grad()
        loss = digits_loss(self.weights, inputs[-2], self.labels)
        loss.backward()
        self.optimiser.step()
        state = [self.optimiser.state[w] for w in self.weights]
        moments = [s[name] for name in ("exp_avg", "exp_avg_sq") for s in state]
        return [*self.weights, *moments, state[0]["step"], loss.detach()]


def whole_digits_step(*inputs: Any) -> list[Any]:
    """Has the gradient and Adam in one graph for the compiler, and updates the state in place."""
    weights, first, second, steps = list(inputs[:4]), list(inputs[4:8]), list(inputs[8:12]), inputs[12]
    grads, loss = torch.func.grad_and_value(digits_loss)(weights, inputs[-2], inputs[-1].long())
    steps += 1
    for w, m, v, g in zip(weights, first, second, grads, strict=True):
        m.lerp_(g, 0.1)
        v.lerp_(g * g, 0.001)
        w -= 0.005 * m / (1 - 0.9**steps) / ((v / (1 - 0.999**steps)).sqrt() + 1e-8)
    return [*inputs[:13], loss]


class Graphed:
    """Replays a function on the tensors of its first call."""

    graph: Any = None

    def __init__(self, function: Function) -> None:
        self.function = function

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        if self.graph is None:
            self.graph, stream = torch.cuda.CUDAGraph(), capture_stream()
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):  # torch.cuda.graph would first collect garbage, which is slow
                self.graph.capture_begin()
                try:
                    self.outputs = self.function(*inputs)
                finally:
                    self.graph.capture_end()
        self.graph.replay()
        return self.outputs


@functools.cache
def capture_stream() -> Any:
    return torch.cuda.Stream()


class FromHost:
    """Copies arrays to and from a function, through tensors that it keeps."""

    def __init__(self, function: Function, device: str) -> None:
        self.function, self.device = function, device
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, *host: Any) -> Sequence[Any]:
        self.inputs = self.inputs or [torch.from_numpy(x).to(self.device, copy=True) for x in host]
        for x, source in zip(self.inputs, host, strict=True):
            x.copy_(torch.from_numpy(source), non_blocking=True)
        results = self.function(*self.inputs)
        self.outputs = self.outputs or [torch.empty_like(y, device="cpu") for y in results]
        return [y.copy_(result).numpy() for y, result in zip(self.outputs, results, strict=True)]


@functools.cache
def compiled(function: Function, **options: bool) -> Function:
    return torch.compile(function, dynamic=False, options=options or None)


class InFloat16(torch.nn.Module):
    """Runs a module in float16, between inputs and outputs of float32."""

    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module.half()

    def forward(self, *inputs: Any) -> list[Any]:
        return [y.float() for y in self.module(*(x.half() if x.is_floating_point() else x for x in inputs))]


def layouts(workload: Workload, device: str) -> dict[str, Any]:
    """Returns a model in each layout of its images, with batch norm folded as it is in the ONNX file."""
    return built_layouts(workload["model"], workload["float16"], device)


@functools.cache
def built_layouts(path: str, float16: bool, device: str) -> dict[str, Any]:
    from seeded_models import build  # only models need the package transformers

    module = build(Path(path)).to(device)
    layers = [layer for layer in module.modules() if hasattr(layer, "convolution")]
    for layer in layers:
        layer.convolution = torch.nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
        layer.normalization = torch.nn.Identity()
    if float16:
        module = InFloat16(module)
    if not layers:
        return {"": module}
    channels_last = {", channels last": copy.deepcopy(module).to(memory_format=torch.channels_last)}
    return channels_last if float16 else {"": module} | channels_last  # cuDNN's tensor-core kernels read that layout


class Peer:
    compiles = True

    def __init__(self, gpu: bool) -> None:
        self.name = f"PyTorch {torch.__version__}"
        self.gpu, self.device = gpu, "cuda" if gpu else "cpu"
        warnings.filterwarnings("ignore", "TensorFloat32")
        torch.set_num_threads(int(os.environ["GOMAXPROCS"]))
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self.wait([])  # a CUDA context holds the clock up, and the first row should find it as the others do

    def variants(self, workload: Workload) -> dict[str, Function]:
        kind = workload["kind"]
        if kind.startswith("op "):
            return importlib.import_module("ops_torch").variants(kind)
        # cuDNN keeps its choices for each thread, so it makes them afresh, on an idle GPU, when the timing begins.
        torch.backends.cudnn.benchmark = threading.current_thread() is threading.main_thread()
        torch.set_grad_enabled(kind == "digits_step")
        ways = self.compiled_ways(workload) if self.compiles else {}
        ways |= self.eager_ways(workload)
        return {name: FromHost(f, self.device) if workload["host"] else f for name, f in ways.items()}

    def compiled_ways(self, workload: Workload) -> dict[str, Function]:
        from torch._inductor import config  # a process that only loads a model is spared this

        kind, forward = workload["kind"], workload["kind"].removesuffix("_gradient")
        config.freezing = kind == "model"  # its weights are constants
        if self.gpu:
            config.cpp.vec_isa_ok = True  # or its first use spends most of a minute on probing the CPU's vector units
        torch.compiler.config.recompile_limit = 64  # one function has many shapes
        ways: dict[str, Function] = {}
        if kind == "model":
            for layout, module in layouts(workload, self.device).items():
                ways |= self.with_graph("compiled", layout, compiled(module, layout_optimization=bool(layout)))
        elif kind == "digits_step":
            ways = self.with_graph("compiled", "", compiled(whole_digits_step))
        elif forward in KINDS:
            fast = compiled(KINDS[forward])
            ways = self.with_graph("compiled", "", fast if kind == forward else with_gradients(fast))
        return ways

    def eager_ways(self, workload: Workload) -> dict[str, Function]:
        kind, forward = workload["kind"], workload["kind"].removesuffix("_gradient")
        ways: dict[str, Function] = {}
        if kind == "model":
            for layout, module in layouts(workload, self.device).items():
                ways |= self.with_graph("eager", layout, torch.inference_mode()(module.forward))
        elif kind == "digits_step":
            ways = {"eager": DigitsStep()}
        elif forward in KINDS:
            ways = self.with_graph("eager", "", KINDS[kind] if kind == forward else with_gradients(KINDS[forward]))
        return ways

    def with_graph(self, mode: str, layout: str, function: Function) -> dict[str, Function]:
        """Puts the graph second, since a first call compiles and tunes, which cannot be captured."""
        return {mode + layout: function} | ({f"{mode}, CUDA graph{layout}": Graphed(function)} if self.gpu else {})

    def load(self, workload: Workload, cache: Path) -> Function:
        """Uses TorchScript, which spares a new process both the compiler and the import of transformers."""
        script = cache / "model.pt"
        if not script.exists():
            module = next(iter(layouts(workload, self.device).values()))
            inputs = [self.tensor(**x | {"shape": tuple(x["shape"])}, seed=0) for x in workload["inputs"]]
            torch.jit.trace(module, inputs, strict=False, check_trace=False).save(script)
        torch.set_grad_enabled(False)
        return FromHost(torch.jit.load(script), self.device)

    def tensor(self, dtype: str, shape: tuple[int, ...], scale: float, centre: float, seed: int) -> Any:
        flat = torch.empty(math.prod(shape), dtype=getattr(torch, dtype), device=self.device)
        for i, piece in enumerate(flat.split(PIECE)):
            positions = torch.arange(i * PIECE, i * PIECE + len(piece), device=self.device)
            piece.copy_(arrays.uniform(positions, seed, scale, centre, torch.Tensor.float))
        return flat.reshape(shape).detach()

    def digest(self, output: Any) -> tuple[Any, Any]:
        flat = output.detach().reshape(-1)
        return flat[arrays.sampled(len(flat))], sum(piece.double().abs().sum() for piece in flat.split(PIECE))

    def peak(self, workload: Workload, function: Function, inputs: Sequence[Any]) -> int:
        """Leaves out the CUDA context and cuBLAS's workspace. A graph holds what its function needs."""
        if not self.gpu:
            return 0
        if isinstance(function, FromHost):
            inputs, function = function.inputs, function.function
        if isinstance(function, Graphed):
            function = function.function
        weights = next(iter(layouts(workload, self.device).values())).parameters() if workload["model"] else []
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        function(*inputs)
        return torch.cuda.max_memory_allocated() - before + sum(x.nbytes for x in (*inputs, *weights))

    def wait(self, outputs: Sequence[Any]) -> None:
        if self.gpu:
            torch.cuda.synchronize()

    def trim(self) -> None:
        if self.gpu:
            torch.cuda.empty_cache()
