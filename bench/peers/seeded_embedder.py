"""Gives a folder that has MiniLM's tokenizer the rest of a sentence-transformers model, with seeded weights.

python bench/peers/seeded_embedder.py FOLDER
"""

import json
import sys
from pathlib import Path

from seeded_models import export


def main(folder: Path) -> None:
    path = folder / "onnx" / "minilm.onnx"
    export(path, ["input_ids", "attention_mask", "token_type_ids"]).model.save_pretrained(folder)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    files = {
        "modules.json": [
            {"idx": i, "name": str(i), "path": place, "type": f"sentence_transformers.models.{kind}"}
            for i, (place, kind) in enumerate(modules)
        ],
        "sentence_bert_config.json": {"max_seq_length": 256},
        "1_Pooling/config.json": {"word_embedding_dimension": 384, "pooling_mode_mean_tokens": True},
    }
    (folder / "1_Pooling").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    path.replace(path.with_stem("model"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
