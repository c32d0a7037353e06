"""Embeds texts with sentence-transformers, or with tokenizers and ONNX Runtime. Both sort them by length.

Usage: peer_embedding.py LIBRARY FOLDER DEVICE DTYPE THREADS

Each line of input has texts and a batch size. Its answer has the times, and every so many of the vectors.
"""

import json
import os
import sys
import time
from collections.abc import Callable

import numpy as np

Embed = Callable[[list[str], int], np.ndarray]
LIMIT = 256


def load_transformers(folder: str, device: str, dtype: str, threads: int) -> tuple[str, Embed]:
    import sentence_transformers
    import torch

    torch.set_num_threads(threads)
    model = sentence_transformers.SentenceTransformer(folder, device=device).to(getattr(torch, dtype))
    model.max_seq_length = LIMIT

    def embed(texts: list[str], size: int) -> np.ndarray:
        # One copy at the end is quicker than the default, which makes an array of each vector.
        return model.encode(texts, batch_size=size, normalize_embeddings=True, convert_to_tensor=True).cpu().numpy()

    return sentence_transformers.__version__, embed


def load_onnx_runtime(folder: str, _device: str, _dtype: str, threads: int) -> tuple[str, Embed]:
    import onnxruntime
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(folder + "/onnx/model.onnx", options, ["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(folder + "/tokenizer.json")
    tokenizer.no_padding()
    tokenizer.enable_truncation(LIMIT)

    def embed(texts: list[str], size: int) -> np.ndarray:
        rows = [e.ids for e in tokenizer.encode_batch_fast(texts)]
        order, sums = np.argsort([-len(row) for row in rows]), []
        for first in range(0, len(rows), size):
            batch = [rows[i] for i in order[first : first + size]]
            ids = np.array([row + [0] * (len(batch[0]) - len(row)) for row in batch])
            mask = (ids != 0).astype(ids.dtype)
            hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids * 0})[0]
            sums.append((mask[:, None].astype("f4") @ hidden)[:, 0])
        vectors = np.concatenate(sums)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    return onnxruntime.__version__, embed


def main() -> None:
    library, folder, device, dtype, threads = sys.argv[1:]
    os.environ["RAYON_NUM_THREADS"] = threads
    answers, sys.stdout = sys.stdout, sys.stderr  # the libraries may print
    load = {"sentence-transformers": load_transformers, "onnxruntime": load_onnx_runtime}[library]
    version, embed = load(folder, device, dtype, int(threads))
    embed(["One text, so that the library is loaded."], 1)
    print(json.dumps(version), file=answers, flush=True)
    for line in sys.stdin:
        order = json.loads(line)
        wall, cpu = time.perf_counter(), time.process_time()
        vectors = embed(order["texts"], order["batch"])
        answer = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
        print(json.dumps({**answer, "vectors": vectors[:: order["every"]].tolist()}), file=answers, flush=True)


if __name__ == "__main__":
    main()
