"""language.py FOLDER: writes small language models, and the tokens that ONNX Runtime's scores make likeliest."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser

onnxruntime.set_default_logger_severity(4)
rng = np.random.default_rng(1)
WORDS, WIDTH, POSITIONS = 97, 16, 80
folder = Path(sys.argv[1])

WEIGHTS = {name: rng.standard_normal((WIDTH, WIDTH), np.float32) / 2 for name in ("wq", "wk", "wv")}
WEIGHTS |= {
    "words": rng.standard_normal((WORDS, WIDTH), np.float32),
    "places": rng.standard_normal((POSITIONS, WIDTH), np.float32),
    "head": rng.standard_normal((WIDTH, WORDS), np.float32),
    "hidden": np.float32(-np.inf),
    "zero": np.int64(0),
    "one": np.int64(1),
    "second": np.int64([1]),
    "window": np.int64([-8]),
    "end": np.int64([2**62]),
}


def save(name, text):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(w), key) for key, w in WEIGHTS.items())
    onnx.save(model, folder / f"{name}.onnx")
    return onnxruntime.InferenceSession(model.SerializeToString())


def layer(n, keys="Concat <axis = 1> (past_k, fresh_k)", past="past_k", product="MatMul", cross=""):
    """Causal attention whose names all end in n, as those of two branches must differ."""
    values = keys.replace("_k", "_v")
    text = f"""
        $s = Shape ({past})  $p = Gather ($s, one)  $t = Shape (input_ids)  $q = Gather ($t, one)
        $past = Mul ($p, {"one" if "past" in past else "zero"})  $total = Add ($past, $q)
        $rows = Range ($past, $total, one)  $columns = Range (zero, $total, one)
        $w = Gather (words, input_ids)  $at = Gather (places, $rows)  $x = Add ($w, $at)
        $fresh_k = MatMul ($x, wk)  $fresh_v = MatMul ($x, wv)  $query = MatMul ($x, wq)
        $k = {keys.replace("fresh", "$fresh")}  $v = {values.replace("fresh", "$fresh")}
        $kt = Transpose <perm = [0, 2, 1]> ($k)  $dots = {product} ($query, $kt)
        $down = Unsqueeze ($rows, second)  $seen = LessOrEqual ($columns, $down)
        $scores = Where ($seen, $dots, hidden)  $weights = Softmax ($scores)  $mixed = MatMul ($weights, $v)
    """
    if cross:
        text += f"""
            $ct = Transpose <perm = [0, 2, 1]> ({cross})  $cd = MatMul ($query, $ct)
            $cm = Cast <to = 9> (encoder_attention_mask)  $cs = Where ($cm, $cd, hidden)
            $cw = Softmax ($cs)  $cv = MatMul ($cw, {cross})  $y = Sum ($x, $mixed, $cv)
        """
    else:
        text += "$y = Add ($x, $mixed)"
    return (text + "  $logits = MatMul ($y, head)").replace("$", n)


CACHE = f"float[B, P, {WIDTH}] past_k, float[B, P, {WIDTH}] past_v"
PLAIN = f"g (int64[B, Q] input_ids, {CACHE}) => (logits, present_k, present_v)"
RETURNED = "logits = Identity (alogits)  present_k = Identity (ak)  present_v = Identity (av)"
WINDOW = RETURNED.replace("Identity (ak)", "Slice (ak, window, end, second)")
WINDOW = WINDOW.replace("Identity (av)", "Slice (av, window, end, second)")
SOURCE = f"float[B, S, {WIDTH}] encoder_hidden_states, int64[B, S] encoder_attention_mask"
CROSS = f"float[B, S, {WIDTH}] past_encoder"
OUTPUTS = "logits, present_k, present_v, present_encoder"
FIRST = "bc = MatMul (encoder_hidden_states, wk)" + layer("b", "Identity (fresh_k)", "input_ids", cross="bc")
LATER = layer("a", cross="past_encoder")
EINSUM = 'Einsum <equation = "bik,bkj->bij">'

encoder = save(
    "encoder",
    "g (int64[B, S] input_ids, int64[B, S] attention_mask) => (y) { y = Gather (words, input_ids) }",
)
save(
    "first",
    f"""g (int64[B, Q] input_ids, {SOURCE}) => ({OUTPUTS}) {{ {FIRST}
    logits = Identity (blogits)  present_k = Identity (bk)  present_v = Identity (bv)  present_encoder = Identity (bc)
}}""",
)
save(
    "later",
    f"""g (int64[B, Q] input_ids, int64[B, S] encoder_attention_mask, {CACHE}, {CROSS})
    => (logits, present_k, present_v) {{ {LATER} {RETURNED} }}""",
)

# A decoder must refuse these, since each would run and give some text.
save("single", f"{PLAIN.replace('[B, Q]', '[B, 1]')} {{ {layer('a')} {RETURNED} }}")
save(
    "additive",
    f"{PLAIN.replace('input_ids', 'input_ids, float[B, 1, Q, T] attention_mask')} {{ {layer('a')} {RETURNED} }}",
)
save(
    "later_with_source",
    f"""g (int64[B, Q] input_ids, {SOURCE}, {CACHE}, {CROSS}) => ({OUTPUTS}) {{ {LATER} {RETURNED}
    present_encoder = Identity (past_encoder)
}}""",
)
for name, outputs, keys in ("first_of_self", OUTPUTS.rpartition(",")[0], "Identity"), ("first_flat", OUTPUTS, "Size"):
    save(
        name,
        f"""g (int64[B, Q] input_ids, {SOURCE}) => ({outputs}) {{ {FIRST}
        logits = Identity (blogits)  present_k = {keys} (bk)  present_v = Identity (bv)  present_encoder = Identity (bc)
    }}""",
    )

models = {
    "plain": save("plain", f"{PLAIN} {{ {layer('a')} {RETURNED} }}"),
    "window": save("window", f"{PLAIN} {{ {layer('a')} {WINDOW} }}"),
    "einsum": save("einsum", f"{PLAIN} {{ {layer('a', product=EINSUM)} {RETURNED} }}"),
    "merged": save(
        "merged",
        f"""g (int64[B, Q] input_ids, {SOURCE}, {CACHE}, {CROSS}, bool[1] use_cache_branch) => ({OUTPUTS}) {{
        {OUTPUTS} = If (use_cache_branch) <
            then_branch = a () => (alogits, ak, av, ac) {{ {LATER}  ac = Slice (past_encoder, second, second, second) }},
            else_branch = b () => (blogits, bk, bv, bc) {{ {FIRST} }}>
    }}""",
    ),
}


def likeliest(session, prompt, source, count):
    """Returns nothing if two scores come so close that rounding could decide."""
    feeds = {name: np.zeros((1, 0, WIDTH), np.float32) for name in ("past_k", "past_v", "past_encoder")}
    feeds["encoder_attention_mask"] = np.ones((1, len(source)), np.int64)
    given = {"input_ids": np.int64([source]), "attention_mask": feeds["encoder_attention_mask"]}
    feeds["encoder_hidden_states"] = encoder.run(None, given)[0]
    tokens = []
    while len(tokens) < count:
        feeds |= {"input_ids": np.int64([tokens[-1:] or prompt]), "use_cache_branch": np.array([bool(tokens)])}
        out = session.run(None, {port.name: feeds[port.name] for port in session.get_inputs()})
        feeds |= dict(zip(["past_k", "past_v"] + ["past_encoder"] * (not tokens), out[1:]))
        second, best = np.sort(out[0][0, -1])[-2:]
        if best - second < 1e-2:
            return None
        tokens.append(int(out[0][0, -1].argmax()))
    return tokens


texts = {name: [] for name in models}
for name, session in models.items():
    for length, count in (1, 40), (3, 5), (9, 70), (30, 12), (2, 1), (50, 20), (7, 33):
        tokens = None
        while not tokens:
            prompt, source = (rng.integers(WORDS, size=n).tolist() for n in (length, count))
            tokens = likeliest(session, prompt, source, count)
        texts[name].append({"Prompt": prompt, "Source": source, "Tokens": tokens})

# A real export, which takes a mask and positions too.
dynamo = onnxruntime.InferenceSession(shutil.copy(Path(__file__).with_name("dynamo.onnx"), folder))
texts["dynamo"] = []
for length, count in (1, 40), (3, 5), (19, 30), (30, 12):
    text = prompt = rng.integers(40, size=length).tolist()
    empty = {port.name: np.zeros((1, 2, 0, 4), np.float32) for port in dynamo.get_inputs()[3:]}
    for _ in range(count):
        places = np.arange(len(text))[None]
        given = {"input_ids": np.int64([text]), "attention_mask": np.ones_like(places), "position_ids": places}
        scores = dynamo.run(None, empty | given)[0][0, -1]
        if np.diff(np.sort(scores)[-2:]) < 1e-3:
            break
        text = [*text, int(scores.argmax())]
    texts["dynamo"].append({"Prompt": prompt, "Tokens": text[length:]})
(folder / "texts.json").write_text(json.dumps(texts))
