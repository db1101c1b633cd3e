"""Write api.md from the docstrings: python docs/build_api.py"""

import dataclasses
import inspect
import re
from pathlib import Path

import msb_jax
from msb_jax import families

MODULES = [
    "gem", "generators", "markov", "msb", "crp", "dp", "distributions", "infer", "families",
    "partitions", "diagnostics", "plots", "tables", "datasets",
]  # fmt: skip
ESTIMATORS = ["DPMixture", "MSBSmoother"]


def page():
    links = ", ".join(f"[`{name}`](#{name.lower()})" for name in ESTIMATORS + MODULES)
    parts = ["# API reference", "Built from the docstrings by `python docs/build_api.py`.", links]
    for name in ESTIMATORS:
        parts += [f"## `{name}`", *entry(name, getattr(msb_jax, name))]
    for name in MODULES:
        module = getattr(msb_jax, name)
        parts += [f"## `{name}`", markdown(module.__doc__)]
        for member in module.__all__:
            parts += [f"### `{name}.{member}`", *entry(member, getattr(module, member))]
    return "\n\n".join(filter(None, parts)) + "\n"


def entry(name, thing):
    yield f"`{name}{signature(thing)}`"
    yield markdown(thing.__doc__)
    if not inspect.isclass(thing):
        return
    # A family's methods are those of `Family`, so they are listed once.
    if issubclass(thing, families.Family) and thing is not families.Family:
        return
    own = [base for base in thing.__mro__ if base.__module__.startswith("msb_jax")]
    members = {key: value for base in reversed(own) for key, value in vars(base).items()}
    for key, value in members.items():
        is_method = inspect.isfunction(value) or isinstance(value, classmethod)
        function = getattr(thing, key) if is_method else getattr(value, "fget", None)
        if function and not key.startswith("_") and inspect.unwrap(function).__doc__:
            yield f"#### `{name}.{key}{signature(function) if is_method else ''}`"
            yield markdown(function.__doc__)


def signature(thing):
    """Without annotations, whose text depends on the versions of other libraries."""
    is_plain = inspect.isclass(thing) and not issubclass(thing, tuple)
    found = inspect.signature(thing.__init__ if is_plain else thing).parameters.values()
    hidden = ["self"]
    if dataclasses.is_dataclass(thing):
        hidden += [field.name for field in dataclasses.fields(thing) if not field.repr]
    kept = [given.replace(annotation=given.empty) for given in found if given.name not in hidden]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(kept)))


def markdown(docstring):
    blocks = []
    for block in inspect.cleandoc(docstring or "").split("\n\n"):
        if block.startswith(">>>"):
            blocks.append(f"```pycon\n{block}\n```")
            continue
        if re.match(r"\w+:\n", block):
            title, _, items = block.partition("\n")
            items = re.sub(r"(?m)^    (\w[\w, ]*):", r"- `\1`:", items)
            block = f"{title}\n\n" + re.sub(r"(?m)^ +", "  ", items)
        blocks.append(block.replace("``", "`"))
    return "\n\n".join(blocks)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
