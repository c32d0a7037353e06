"""The model suite's architectures with seeded weights, so that PyTorch and axle can run the same ones offline.

    python bench/peers/seeded_models.py FOLDER

This exports them as ONNX. The PyTorch peer builds them again, by the name of the file.
"""

import multiprocessing
import sys
from pathlib import Path
from typing import Any

import torch
import transformers


class MiniLM(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
        self.model = transformers.BertModel(config, add_pooling_layer=False)
        ids = torch.ones(2, 128, dtype=torch.int64)
        self.example = [ids, ids.clone(), ids.clone()]

    def forward(self, ids: Any, mask: Any, types: Any) -> list[Any]:
        # Given a mask of two axes, the model would wait for the GPU to learn whether it hides anything.
        bias = (1 - mask[:, None, None, :].float()) * torch.finfo(torch.float32).min
        return [self.model(ids, attention_mask=bias, token_type_ids=types).last_hidden_state]


class ResNet18(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = [64, 128, 256, 512]
        config = transformers.ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=widths, num_labels=1000)
        self.model = transformers.ResNetForImageClassification(config)
        self.example = [torch.zeros(2, 3, 224, 224)]

    def forward(self, image: Any) -> list[Any]:
        return [self.model(image).logits]


class DistilGPT2(torch.nn.Module):
    """Reads one token, which may see all of the cache and so needs no mask."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
        self.example = [torch.ones(2, 1, dtype=torch.int64), *torch.zeros(12, 2, 12, 64, 64)]

    def forward(self, token: Any, *past: Any) -> list[Any]:
        cache = transformers.DynamicCache(zip(past[::2], past[1::2], strict=True))
        logits = self.model(token, past_key_values=cache).logits
        return [logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))]


MODELS: dict[str, Any] = {"minilm": MiniLM, "resnet18": ResNet18, "distilgpt2": DistilGPT2}


def build(path: Path) -> Any:
    torch.manual_seed(0)
    module = MODELS[path.stem]().eval().requires_grad_(False)
    # Biases and gains start equal, and the exporter would merge or drop them.
    for weight in module.parameters():
        if weight.ndim == 1:
            weight += torch.randn_like(weight) / 50
    return module


def export(path: Path) -> None:
    module = build(path)
    free = {f"input{i}": {0: "batch"} for i in range(len(module.example))}
    inputs = tuple(module.example)
    torch.onnx.export(module, inputs, path, input_names=list(free), dynamic_axes=free, opset_version=17, dynamo=False)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    with multiprocessing.Pool(len(MODELS)) as pool:
        pool.map(export, [folder / f"{name}.onnx" for name in MODELS])
