"""Compiles the tests' libraries with either generation of TVM: fixtures.py PART...

NAME.in.npz holds inputs, and NAME.out.npz what TVM's Python API makes of them.
"""

import sys

import numpy as np

import tvm
from tvm import relax, te

CLASSIC = hasattr(tvm, "nd")
tensor = tvm.nd.array if CLASSIC else tvm.runtime.tensor
TensorType = relax.TensorStructInfo if CLASSIC else relax.TensorType
tir = tvm.tir if CLASSIC else tvm.tirx
rng = np.random.default_rng(5)


def floats(*shape):
    return rng.standard_normal(shape, dtype="float32")


def save(name, inputs, outputs):
    np.savez(f"{name}.in.npz", **inputs)
    np.savez(f"{name}.out.npz", **{f"out{i}": x.numpy() for i, x in enumerate(outputs)})


def in_parallel(function):
    schedule = (tvm.tir if CLASSIC else tvm.s_tir).Schedule(function)
    schedule.parallel(schedule.get_loops("c")[0])
    return schedule.mod["main"]


def add():
    n = te.var("n")
    a, b = te.placeholder((n,), name="a"), te.placeholder((n,), name="b")
    return te.create_prim_func([a, b, te.compute((n,), lambda i: a[i] + b[i], name="c")])


def matmul():
    """Its rows run on TVM's thread pool."""
    a, b, k = te.placeholder((24, 40), name="a"), te.placeholder((40, 16), name="b"), te.reduce_axis((0, 40), "k")
    c = te.compute((24, 16), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    return in_parallel(te.create_prim_func([a, b, c]))


def positive():
    a = te.placeholder((4,), name="a")
    return te.create_prim_func([a, te.compute((4,), lambda i: a[i] > 0, name="b")])


def hook():
    """Hands its arguments to the global function test.hook."""
    a = te.placeholder((4,), name="a")
    b = te.extern((4,), [a], lambda ins, outs: tir.call_packed("test.hook", ins[0], outs[0]), name="b", dtype="float32")
    return te.create_prim_func([a, b])


def build(functions, schedule=lambda f: f, target="llvm"):
    module = tvm.IRModule({f.__name__: schedule(f()).with_attr("global_symbol", f.__name__) for f in functions})
    return tvm.build(module, target=target)


def only_add():
    build([add]).export_library("add.so")


def parallel_add():
    build([add], in_parallel).export_library("parallel_add.so")


def kernels():
    build([add, matmul, hook]).export_library("kernels.so")
    only_add()
    build([positive]).export_library("positive.so")
    library = tvm.runtime.load_module("./kernels.so")
    for name, a, b, shape in (
        ("add", floats(1000), floats(1000), 1000),
        ("matmul", floats(24, 40), floats(40, 16), (24, 16)),
    ):
        out = tensor(np.zeros(shape, "float32"))
        library[name](tensor(a), tensor(b), out)
        save(name, {"arg0": a, "arg1": b}, [out])


def network_module():
    builder, op = relax.BlockBuilder(), relax.op
    batch = te.var("batch", dtype="int64")
    image = relax.Var("image", TensorType((batch, 3, 12, 12), "float32"))
    with builder.function("main", [image]):
        with builder.dataflow():
            x = op.nn.relu(op.nn.conv2d(image, relax.const(floats(8, 3, 3, 3)), padding=1))
            x = op.nn.max_pool2d(x, 2, 2)
            x = op.nn.relu(op.nn.conv2d(x, relax.const(floats(16, 8, 3, 3) / 8)))
            x = op.nn.relu(op.matmul(op.reshape(x, (batch, 256)), relax.const(floats(256, 256) / 64)))
            logits = builder.emit(op.matmul(x, relax.const(floats(256, 10) / 16)))
            out = builder.emit_output(relax.Tuple([op.nn.softmax(logits), logits]))
        builder.emit_func_output(out)
    x, y = relax.Var("x", TensorType((2, 3), "int32")), relax.Var("y", TensorType((), "int32"))
    with builder.function("scale", [x, y]):
        builder.emit_func_output(relax.Tuple([op.multiply(x, y), relax.Tuple([x])]))
    return builder.get()


def network(module=None):
    relax.build(module or network_module(), target="llvm").export_library("network.so")
    machine = relax.VirtualMachine(tvm.runtime.load_module("./network.so"), tvm.cpu())
    images = floats(5, 3, 12, 12)
    save("network", {"image": images}, machine["main"](tensor(images)))


def on_threads(function):
    schedule = tvm.s_tir.Schedule(function)
    blocks, threads = schedule.split(schedule.get_loops("c")[0], [None, 128])
    schedule.bind(blocks, "blockIdx.x")
    schedule.bind(threads, "threadIdx.x")
    return schedule.mod["main"]


def cuda():
    """The same network for the CPU and for CUDA. A TVM that finds no GPU leaves the kernels as CUDA C++."""
    from tvm.s_tir import dlight

    gpu = tvm.cuda()
    arch = "sm_" + (gpu.compute_version.replace(".", "") if gpu.exist else "75")
    target = tvm.target.Target({"kind": "cuda", "arch": arch}, host="llvm")
    build([add], on_threads, target).export_library("add_cuda.so")
    only_add()
    module = network_module()
    network(module)
    with target:
        module = dlight.ApplyDefaultSchedule(dlight.gpu.Fallback())(relax.transform.LegalizeOps()(module))
    relax.build(module, target=target, relax_pipeline="default_build").export_library("network_cuda.so")


def imported():
    """Compiles network.onnx."""
    import onnx
    from tvm.relax.frontend.onnx import from_onnx

    relax.build(from_onnx(onnx.load("network.onnx")), target="llvm").export_library("imported.so")


PARTS = {"add": only_add} | {f.__name__: f for f in (parallel_add, kernels, network, cuda, imported)}
for part in sys.argv[1:]:
    PARTS[part]()
