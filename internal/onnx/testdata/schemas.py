"""schemas.py: prints, as JSON, each version of each operator that onnx or ONNX Runtime defines."""

import json

import onnx.defs
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema


def ports(parameters, least):
    kinds = [p.option.name for p in parameters]
    return [
        {"optional": kind == "Optional" or kind == "Variadic" and least <= i, "variadic": kind == "Variadic"}
        for i, kind in enumerate(kinds)
    ]


versions = {}
for s in [*get_all_operator_schema(), *onnx.defs.get_all_schemas_with_history()]:
    versions.setdefault(f"{s.domain}.{s.name}".lstrip("."), {})[s.since_version] = {
        "inputs": ports(s.inputs, s.min_input),
        "outputs": ports(s.outputs, s.min_output),
        "attributes": {name: {"kind": int(a.type), "required": a.required} for name, a in s.attributes.items()},
    }
newest = {domain: last for domain, (_, last) in onnx.defs.C.schema_version_map().items()}
print(json.dumps({"ops": versions, "newest": newest, "format": onnx.IR_VERSION}))
