"""The model suite's architectures with seeded weights, so that PyTorch and axle can run the same ones offline.

    python bench/peers/seeded_models.py FOLDER/minilm.onnx

This exports the one that the file is named for. The PyTorch peer builds it again, by that name.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers


class Bert(torch.nn.Module):
    def __init__(self, config: Any) -> None:
        super().__init__()
        self.model = transformers.BertModel(config, add_pooling_layer=False)
        ids = torch.ones(2, 128, dtype=torch.int64)
        self.example = [ids, ids.clone(), ids.clone()]
        self.free_axes = [{0: "batch", 1: "length"}] * 3

    def forward(self, ids: Any, mask: Any, types: Any) -> list[Any]:
        # Given a mask of two axes, the model would wait for the GPU to learn whether it hides anything.
        dtype = self.model.embeddings.word_embeddings.weight.dtype
        bias = (1 - mask[:, None, None, :].to(dtype)) * torch.finfo(dtype).min
        return [self.model(ids, attention_mask=bias, token_type_ids=types).last_hidden_state]


class ImageClassifier(torch.nn.Module):
    def __init__(self, architecture: Any, **settings: Any) -> None:
        super().__init__()
        self.model = architecture(architecture.config_class(num_labels=1000, **settings))
        self.example = [torch.zeros(2, 3, 224, 224)]
        self.free_axes = [{0: "batch"}]

    def forward(self, image: Any) -> list[Any]:
        return [self.model(image).logits]


MODELS: dict[str, Callable[[], Any]] = {
    "minilm": lambda: Bert(transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)),
    "bert_base": lambda: Bert(transformers.BertConfig()),
    "resnet18": lambda: ImageClassifier(
        transformers.ResNetForImageClassification, layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512]
    ),
    "resnet50": lambda: ImageClassifier(transformers.ResNetForImageClassification),
    "vit_base": lambda: ImageClassifier(transformers.ViTForImageClassification),
}


def build(path: Path) -> Any:
    torch.manual_seed(0)
    module = MODELS[path.stem]().eval().requires_grad_(False)
    # Biases and gains start equal, and the exporter would merge or drop them.
    for weight in module.parameters():
        if weight.ndim == 1:
            weight += torch.randn_like(weight) / 50
    return module


def export(path: Path, names: list[str] | None = None) -> Any:
    module = build(path)
    free = {names[i] if names else f"input{i}": axes for i, axes in enumerate(module.free_axes)}
    inputs = tuple(module.example)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.onnx")
    torch.onnx.export(
        module, inputs, partial, input_names=list(free), dynamic_axes=free, opset_version=17, dynamo=False
    )
    partial.replace(path)
    return module


if __name__ == "__main__":
    export(Path(sys.argv[1]))
