"""PyTorch in eager mode, with float32 products in float32 and 16-bit products summed in float32."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from serve import Function
from torch.nn import functional

KINDS: dict[str, Function] = {
    "add": lambda x, y: [x + y],
    "chain": lambda x, y: [(((x * y + 0.5).tanh() * x - y).abs() + 1).sqrt()],
    "row_sum": lambda x: [x.sum(-1)],
    "column_sum": lambda x: [x.sum(0)],
    "softmax": lambda x: [x.softmax(-1)],
    "layer_norm": lambda x, gain, bias: [functional.layer_norm(x, gain.shape, gain, bias, 1e-5)],
    "transpose": lambda x: [x.t().contiguous()],
    "matmul": lambda x, y: [x @ y],
}


class DigitsStep:
    """The optimiser owns the state, so only the first call reads it from its inputs."""

    optimiser: Any = None

    def __call__(self, *inputs: Any) -> list[Any]:
        if self.optimiser is None:
            self.weights = [w.requires_grad_() for w in inputs[:4]]
            self.labels = inputs[-1].long()
            self.optimiser = torch.optim.Adam(self.weights, lr=0.005, fused=True)
        w1, b1, w2, b2 = self.weights
        self.optimiser.zero_grad()
        logits = torch.addmm(b2, functional.gelu(torch.addmm(b1, inputs[-2], w1)), w2)
        loss = functional.cross_entropy(logits, self.labels)
        loss.backward()
        self.optimiser.step()
        state = [self.optimiser.state[w] for w in self.weights]
        moments = [s[name] for name in ("exp_avg", "exp_avg_sq") for s in state]
        return [*self.weights, *moments, state[0]["step"], loss.detach()]


class Peer:
    def __init__(self, gpu: bool) -> None:
        self.name = f"PyTorch {torch.__version__}"
        self.gpu = gpu
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        self.wait([])  # a CUDA context holds the clock up, and the first row should find it as the others do

    def function(self, workload: dict[str, Any]) -> Function | None:
        if workload["kind"] == "model":
            from seeded_models import build  # only models need the package transformers

            return torch.inference_mode()(build(Path(workload["model"])).to("cuda" if self.gpu else "cpu").forward)
        return DigitsStep() if workload["kind"] == "digits_step" else KINDS.get(workload["kind"])

    def arange(self, n: int) -> Any:
        return torch.arange(n, device="cuda" if self.gpu else "cpu")

    def cast(self, x: Any, dtype: str) -> Any:
        return x.detach().to(getattr(torch, dtype))

    def place(self, x: Any) -> Any:
        return x

    def wait(self, outputs: Sequence[Any]) -> None:
        if self.gpu:
            torch.cuda.synchronize()

    def trim(self) -> None:
        if self.gpu:
            torch.cuda.empty_cache()
