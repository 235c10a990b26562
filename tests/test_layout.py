import ast
import re
from collections import Counter

from c2r.files import shipped

SOURCES = sorted(shipped("c2r").rglob("*.py"))
PRIVATE_USES = {
    "cli/startup.py": {"_exit"},  # public, despite its name; test_startup.py: the output is flushed
    "runtime/blocks.py": {"_compiled_call_impl"},  # test_predecessor.py: compiled blocks are refused
    "runtime/compiling.py": {"torch._dynamo.exc"},  # test_speedups.py: a failure to compile gets one line
    "priors/wan/prior.py": {"_exclude_from_cpu_offload"},  # test_loading.py: the VAE stays on the device
    "priors/wan/empty.py": {"_keep_in_fp32_modules"},  # test_wan.py: an expert has diffusers' types
    # test_plan.py: FLOPs agree with torch's counter
    "planning/meter.py": {"torch.utils._python_dispatch", "torch.utils._pytree", "_scaled_dot_product_flash_attention"},
}
"""Libraries' private names that have no public equivalent, each with the test that fails if it changes."""


def private_uses(path):
    """Find private modules that a file imports, and private attributes that it uses on other objects."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and "._" in node.module:
            yield node.module
        elif isinstance(node, ast.Attribute) and re.fullmatch(r"_(?!_|replace$|asdict$).*", node.attr):
            yield from [node.attr] * (ast.unparse(node.value) not in ("self", "cls"))


def test_private_apis_are_used_only_where_they_are_listed():
    found = {path.relative_to(shipped("c2r")).as_posix(): set(private_uses(path)) for path in SOURCES}
    found.pop("training/lightning_internals.py", None)  # which has tests of its own
    assert {name: uses for name, uses in found.items() if uses} == PRIVATE_USES


def test_no_folder_of_code_holds_more_than_15_files():
    files = [*SOURCES, *shipped("c2r").rglob("*.j2"), *shipped("tests").rglob("*.py")]
    assert {folder: count for folder, count in Counter(path.parent for path in files).items() if count > 15} == {}
