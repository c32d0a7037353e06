"""Times calls of a vector add from Python, with the arguments and output of suites/testdata/call_tvm.c."""

import sys

import numpy as np
from serve import seconds_per_call
from tvm.runtime import load_module, tensor


def main() -> None:
    library, n, length, rounds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4])
    add = load_module(library)["add"]
    a, b, c = (tensor(np.arange(n, dtype="float32") % 7) for _ in range(3))

    def batch() -> None:
        for _ in range(100):
            add(a, b, c)

    seconds = [seconds_per_call(batch, 100, length) for _ in range(rounds + 1)]
    print(c.numpy().sum(), *seconds[1:])


if __name__ == "__main__":
    main()
