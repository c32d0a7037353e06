"""Writes dynamo.onnx: a tiny Llama of transformers with seeded weights, as torch.export and its ONNX exporter give it.

The tests have no PyTorch, so the file is kept. It is from torch 2.13, transformers 4.57 and onnxscript 0.7.
"""

from pathlib import Path

import onnx
import torch
import transformers


class Llama(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 4, "num_key_value_heads": 2}
        config = transformers.LlamaConfig(vocab_size=40, num_hidden_layers=1, initializer_range=0.5, **sizes)
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, input_ids, attention_mask, position_ids, keys, values):
        cache = transformers.DynamicCache()
        cache.update(keys, values, 0)
        out = self.model(input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache)
        return out.logits, cache.layers[0].keys, cache.layers[0].values


torch.manual_seed(0)
ids, mask = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
tokens, past = {0: "batch", 1: "tokens"}, {0: "batch", 2: "past"}
model = torch.onnx.export(
    Llama().eval(),
    (ids, mask, ids.clone(), torch.zeros(2, 2, 5, 4), torch.zeros(2, 2, 5, 4)),
    input_names=["input_ids", "attention_mask", "position_ids", "past_key_values.0.key", "past_key_values.0.value"],
    output_names=["logits", "present.0.key", "present.0.value"],
    dynamic_shapes=(tokens, {0: "batch", 1: "total"}, tokens, past, past),
    dynamo=True,
).model_proto
for part in model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer:
    del part.metadata_props[:]  # stack traces, which would make the file many times as large
del model.graph.value_info[:]
onnx.save(model, Path(__file__).with_suffix(".onnx"))
