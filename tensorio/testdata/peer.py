"""NumPy's and safetensors' side of the tests.

peer.py write FOLDER    saves arrays there in every way that the libraries can
peer.py read FOLDER     loads every file there

Both print what the files hold, as JSON: file name -> tensor name -> dtype, shape and little-endian bytes in C order.
"""

import base64
import json
import sys
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors.numpy

DTYPES = ["bool", "float16", "float32", "float64"] + [f"{k}{n}" for k in ("int", "uint") for n in (8, 16, 32, 64)]
SHAPES = [(), (0,), (1,), (7,), (3, 0, 2), (5, 3), (2, 3, 4), (2, 1, 2, 1, 3, 1, 2, 2)]
NAMES = ["", "a/b", "/fc/Gemm_output_0", "w.npy", "naïve 重み", 'say "hi"\n\x1b[2J']
rng = np.random.default_rng(1)


def sample(dtype, shape):
    """Random bits, so that NaN payloads and subnormals are there too."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    dtype = np.dtype(dtype)
    return np.frombuffer(rng.bytes(dtype.itemsize * int(np.prod(shape))), dtype).reshape(shape)


def describe(arrays):
    def one(a):
        if a.dtype.byteorder == ">":
            a = a.byteswap().view(a.dtype.newbyteorder("<"))
        return {"DType": a.dtype.name, "Shape": a.shape, "Data": base64.b64encode(a.tobytes("C")).decode()}

    return {name: one(a) for name, a in arrays.items()}


def big_endian(a):
    return a.byteswap().view(a.dtype.newbyteorder(">"))


def write(folder):
    files = {}
    plain = {f"{d}{list(s)}": sample(d, s) for d in DTYPES for s in SHAPES} | {n: sample("int8", (2,)) for n in NAMES}
    odd = {}
    for d in DTYPES:
        odd[f"{d}-big"] = big_endian(sample(d, (5, 3)))
        odd[f"{d}-fortran"] = np.asfortranarray(sample(d, (2, 3, 4)))
    odd["big-fortran"] = np.asfortranarray(big_endian(sample("float64", (37, 65))))
    odd["strided"] = sample("int32", (6, 6))[::-2, 1::2]
    odd["scalar"] = sample("float32", ())
    odd["empty"] = sample("float32", (0, 3))

    for name, a in odd.items():
        for version in (1, 2, 3):
            with open(folder / f"{name}-{version}.npy", "wb") as f:
                np.lib.format.write_array(f, a, (version, 0))
            files[f"{name}-{version}.npy"] = {"": a}

    both = plain | odd
    np.savez(folder / "stored.npz", **both)
    np.savez_compressed(folder / "compressed.npz", **both)
    # With no room in the 32-bit fields, zipfile writes the records of an archive over 4 GiB.
    with mock.patch.multiple(zipfile, ZIP64_LIMIT=0, ZIP_FILECOUNT_LIMIT=0):
        np.savez(folder / "zip64.npz", **odd)
    assert b"PK\x06\x06" in (folder / "zip64.npz").read_bytes()
    np.savez(folder / "none.npz")
    np.savez(folder / "unnamed.npz", odd["strided"])
    files |= {"stored.npz": both, "compressed.npz": both, "zip64.npz": odd, "none.npz": {}}
    files["unnamed.npz"] = {"arr_0": odd["strided"]}

    wide = plain | {"bfloat16": sample(ml_dtypes.bfloat16, (3, 5))}
    safetensors.numpy.save_file(wide, folder / "all.safetensors", metadata={"format": "np"})
    safetensors.numpy.save_file({}, folder / "none.safetensors")
    files |= {"all.safetensors": wide, "none.safetensors": {}}

    # Each is named for a word that its refusal must contain.
    refused = folder / "refused"
    refused.mkdir()
    np.save(refused / "object.npy", np.array([{}, None]))
    np.savez(refused / "labels.npz", fine=np.zeros(3), labels=np.array(["a", 1], object))
    np.save(refused / "string.npy", np.array(["ab"]))
    np.save(refused / "complex.npy", np.array([1j]))
    np.save(refused / "datetime.npy", np.array(["2020-01-01"], "datetime64[D]"))
    np.save(refused / "structured.npy", np.zeros(2, [("a", "f4"), ("b", "i2", (3,))]))
    np.save(refused / "bfloat16.npy", wide["bfloat16"])
    np.savez_compressed(refused / "bfloat16.npz", fine=np.zeros(3), w=np.zeros((2, 3), ml_dtypes.bfloat16))
    safetensors.numpy.save_file({"w": np.zeros(2, ml_dtypes.float8_e4m3fn)}, refused / "F8_E4M3.safetensors")
    return files


def read(folder):
    loaders = {
        ".npy": lambda path: {"": np.load(path, mmap_mode="r")},
        ".npz": lambda path: dict(np.load(path)),
        ".safetensors": safetensors.numpy.load_file,
    }
    return {path.name: loaders[path.suffix](path) for path in folder.iterdir()}


files = {"write": write, "read": read}[sys.argv[1]](Path(sys.argv[2]))
json.dump({name: describe(arrays) for name, arrays in files.items()}, sys.stdout)
