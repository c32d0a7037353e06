"""Times a context binary in ONNX Runtime: time_qnn.py WRAPPER.onnx.

It reads the method and the inputs' bytes as a line of JSON, and prints the times and the outputs' bytes.
"""

import base64
import json
import sys

import numpy as np
import onnxruntime as ort
import onnxruntime_qnn
from serve import seconds_per_call


def main() -> None:
    request = json.loads(input())
    method = request["method"]
    ort.register_execution_provider_library(onnxruntime_qnn.EP_NAME, onnxruntime_qnn.get_library_path())
    options = ort.SessionOptions()
    devices = [d for d in ort.get_ep_devices() if d.ep_name == onnxruntime_qnn.EP_NAME]
    options.add_provider_for_devices(devices, {"backend_path": onnxruntime_qnn.get_qnn_htp_path()})
    session = ort.InferenceSession(sys.argv[1], options)

    # Buffers that are bound once are ONNX Runtime's fastest way, and what Execute is given.
    binding = session.io_binding()
    inputs = {
        v.name: np.frombuffer(base64.b64decode(request["inputs"][v.name]), np.uint8).reshape(v.shape)
        for v in session.get_inputs()
    }
    outputs = {v.name: np.zeros(v.shape, np.uint8) for v in session.get_outputs()}
    for name, x in inputs.items():
        binding.bind_cpu_input(name, x)
    for name, y in outputs.items():
        binding.bind_output(name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)

    lengths = [method["warmup"]] + [method["round"]] * method["rounds"]
    seconds = [seconds_per_call(lambda: session.run_with_iobinding(binding), 1, length) for length in lengths]
    encoded = {name: base64.b64encode(y.tobytes()).decode() for name, y in outputs.items()}
    print(json.dumps({"seconds": seconds[1:], "outputs": encoded}))


if __name__ == "__main__":
    main()
