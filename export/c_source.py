"""A rig's policy as C99. emx-onnx-cgen translates the ONNX graph, so the features stay written once."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from emx_onnx_cgen import CodegenError, Compiler, ShapeInferenceError, UnsupportedOpError
from emx_onnx_cgen.compiler import CompilerOptions
from jinja2 import Environment, PackageLoader, StrictUndefined

from upright.files.errors import BadInput
from upright.files.kinds import C_SIGNATURE
from upright.runtime.policy_file import FATAL_ONLY, PolicyFile, onnxruntime
from upright.sim.arrays import Array
from upright.sim.tick import ANGLE_COLUMN
from upright.train.tasks.evaluator import visited_states
from upright.train.tasks.rig.pendulum import PendulumTask
from upright.train.tasks.rig.starts import training_starts

GRAPH_FUNCTION = "run_graph"
TEST_VECTORS, VISITING_RIGS = 16, 32
TOLERANCE = 2e-3  # of a full command; a target adds float32 numbers in another order, and has its own sine


class CFiles(NamedTuple):
    source: str
    header: str


def c_files(policy: PolicyFile, data: bytes, prefix: str, header_name: str) -> CFiles:
    """`data` is the policy file's bytes. Every name that the C defines for others starts with `prefix`."""
    obs = _test_observations(policy)
    templates = Environment(
        loader=PackageLoader("upright.export"), undefined=StrictUndefined, keep_trailing_newline=True, trim_blocks=True
    )
    templates.filters["literal"] = _literal
    values = {
        "signature": C_SIGNATURE.decode(),
        "policy": policy,
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "header_name": header_name,
        "graph": _translated(_for_one_observation(onnx.load_from_string(data)), policy.name),
        "graph_function": GRAPH_FUNCTION,
        "test_obs": obs,
        "test_actions": policy.act(obs),
        "tolerance": TOLERANCE,
    }
    return CFiles(*(templates.get_template(f"policy.{suffix}.jinja").render(values) for suffix in "ch"))


def _for_one_observation(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph from one `obs` to its `action`, with all that is constant worked out, and with no names of its own."""
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_value = 1
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # only standard operators
    options.log_severity_level = FATAL_ONLY
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    folded.graph.name = "policy"
    model = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(folded)).extract_model(["obs"], ["action"])

    # The names in a wrapped module are its author's text, which must not become code.
    graph, names = model.graph, {"": "", "obs": "obs", "action": "action"}
    for value in (*graph.initializer, *graph.value_info):
        value.name, value.doc_string = names.setdefault(value.name, f"t{len(names)}"), ""
    for node in graph.node:
        node.name = node.doc_string = ""
        for tensors in (node.input, node.output):
            tensors[:] = [names.setdefault(name, f"t{len(names)}") for name in tensors]
    return model


def _translated(model: onnx.ModelProto, name: str) -> str:
    """The library's C, with nothing in it visible to other files, so that two policies can share a program."""
    try:
        source = Compiler(CompilerOptions(model_name=GRAPH_FUNCTION, large_weight_threshold=0)).compile(model)
    except (CodegenError, ShapeInferenceError, UnsupportedOpError) as error:
        raise BadInput(f"{name} cannot be written as C: {error}") from error
    source = re.sub(r"(?ms)^/\*.*?\*/\n|^extern const [^\n]*\n", "", source)
    source = re.sub(rf"(?ms)^_Bool {GRAPH_FUNCTION}_load\(.*?^}}\n", "", source)  # for weights in a file of their own
    source = re.sub(rf"(?m)^(?=const |void {GRAPH_FUNCTION}\()", "static ", source)
    # C99 does not convert a matrix to a constant one by itself, but it does convert a pointer to void.
    source = re.sub(r"(?:(?<=\()|(?<=, ))(?=tmp\d+_t\d+[,)])", "(void *)", source)
    return re.sub(r"\n{3,}", "\n\n", source).strip()


def _test_observations(policy: PolicyFile) -> Array:
    """States that the policy visits, half of them spread evenly over the pole's angle."""
    assert policy.rig
    rng = np.random.default_rng(0)
    starts = training_starts(policy.rig, policy.task, VISITING_RIGS, rng)
    obs = visited_states(PendulumTask(policy.rig, policy.task, len(starts), starts, window=policy.window), policy.act)
    angles = obs[:, -1, ANGLE_COLUMN]
    spread = [np.abs(angles - angle).argmin() for angle in np.linspace(angles.min(), angles.max(), TEST_VECTORS // 2)]
    return obs[[*spread, *rng.choice(len(obs), TEST_VECTORS - len(spread), replace=False)]]


def _literal(values: Array | float) -> str:
    """A float, or an array's initialiser, with as many digits as give the same float32 again."""
    if np.ndim(values):
        return "{" + ", ".join(map(_literal, np.asarray(values))) + "}"
    return f"{np.float32(values)!s}f"
