"""ONNX Runtime's CPU provider, with all its optimisations and as many threads as Go has."""

import os
from typing import Any

import onnxruntime
import peer_numpy
from serve import Function


class Peer(peer_numpy.Peer):
    def __init__(self, gpu: bool) -> None:
        if gpu:
            raise SystemExit("this peer needs a CPU")
        self.name = f"ONNX Runtime {onnxruntime.__version__}"

    def function(self, workload: dict[str, Any]) -> Function | None:
        if workload["kind"] != "model":
            return None
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ["GOMAXPROCS"])
        session = onnxruntime.InferenceSession(workload["model"], options, providers=["CPUExecutionProvider"])
        names = [x.name for x in session.get_inputs()]
        return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
