"""minilm.py FOLDER MODEL OUT: writes three sentences' tokens, and what ONNX Runtime makes of them."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

folder, model, out = map(Path, sys.argv[1:])
vocabulary = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))["model"]["vocab"]
sentences = [
    "the cat sleeps on the warm kitchen floor while it rains outside .",
    "a kitten is resting .",
    "interest rates rose again this quarter .",
]
ids = np.zeros((3, 15), np.int64)
for row, sentence in zip(ids, sentences):
    tokens = [vocabulary[word] for word in ["[CLS]", *sentence.split(), "[SEP]"]]
    row[: len(tokens)] = tokens
feed = {"input_ids": ids, "attention_mask": (ids != 0).astype(np.int64), "token_type_ids": np.zeros_like(ids)}

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
# Without this, 8-bit products saturate on an x86 CPU that has no VNNI.
options.add_session_config_entry("session.x64quantprecision", "1")
session = onnxruntime.InferenceSession(folder / model, options, providers=["CPUExecutionProvider"])
np.savez(out, want=session.run(None, feed)[0], **feed)
