"""Imports run one way, counting those inside functions and under TYPE_CHECKING."""

import ast
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import networkx as nx
import pytest

ROOT = Path(__file__).parent.parent
TOP, STUDIES = "custom_steps", "custom_steps.studies"
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted((ROOT / TOP).rglob("*.py"))
}
PACKAGES = [module for module, path in FILES.items() if path.name == "__init__.py"]


def within(name, package):
    return f"{name}.".startswith(f"{package}.")


def names_used(source, package):
    """The full names of ours that some source imports, or reads from a module that it imports."""
    nodes = list(ast.walk(ast.parse(source)))
    used, bound = set(), {}
    for node in nodes:
        if isinstance(node, ast.Import):
            for alias in node.names:
                used.add(alias.name)
                first = alias.name.partition(".")[0]
                bound[alias.asname or first] = alias.name if alias.asname else first
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                used.add(f"{module}.{alias.name}")
                bound[alias.asname or alias.name] = f"{module}.{alias.name}"
    for node in nodes:
        if isinstance(node, ast.Attribute):
            first, _, rest = ast.unparse(node.value).partition(".")
            if first in bound and (owner := f"{bound[first]}.{rest}".rstrip(".")) in FILES:
                used.add(f"{owner}.{node.attr}")
    return {name for name in used if within(name, TOP)}


@cache
def uses(module):
    package = module if module in PACKAGES else module.rpartition(".")[0]
    return names_used(FILES[module].read_text(encoding="utf-8"), package)


@cache
def exports():
    """Each top-level name, and where it is defined."""
    stub = (ROOT / TOP / "__init__.pyi").read_text(encoding="utf-8")
    return {f"{TOP}.{name.rpartition('.')[2]}": name for name in names_used(stub, TOP)}


def home(name):
    """The module that a name comes from, seen through the top-level exports."""
    name = exports().get(name, name)
    return name if name in FILES else home(name.rpartition(".")[0])


def imports():
    return {(module, home(name)) for module in FILES for name in uses(module)}


def public_names():
    """The top-level names, and those that an exported module lists in `__all__`."""
    names = {TOP, f"{TOP}.__doc__", *exports()}
    for module in exports().keys() & FILES.keys():
        for node in ast.parse(FILES[module].read_text(encoding="utf-8")).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                names |= {f"{module}.{name}" for name in ast.literal_eval(node.value)}
    return names


def circles(edges, package):
    """The circles among a package's own modules and sub-packages."""
    depth = package.count(".") + 2
    graph = nx.DiGraph(
        [".".join(module.split(".")[:depth]) for module in edge]
        for edge in edges
        if all(within(module, package) for module in edge)
    )
    return [sorted(group) for group in nx.strongly_connected_components(graph) if len(group) > 1]


@pytest.mark.parametrize("package", PACKAGES)
def test_nothing_imports_in_a_circle(package):
    assert not circles(imports(), package)


def test_studies_use_only_the_samplers_public_names():
    public = public_names()
    assert not [
        (module, name)
        for module in FILES
        for name in uses(module)
        if within(module, STUDIES) and not within(name, STUDIES) and name not in public
    ]


def test_the_sampler_never_imports_studies():
    users = {module for module, other in imports() if within(other, STUDIES)}
    assert {module for module in users if not within(module, STUDIES)} == {f"{TOP}.__main__"}


def test_every_public_name_is_in_the_manual():
    page = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = {name.removeprefix(f"{TOP}.") for name in public_names() - {TOP, f"{TOP}.__doc__"}}
    assert not [name for name in names if f"`{name}" not in page and f"cs.{name}" not in page]


@pytest.mark.parametrize(
    "source",
    [
        "from ..runner.chains import Chain",
        "def late():\n    import custom_steps.runner.chains",
        "if TYPE_CHECKING:\n    from custom_steps.runner import chains",
        "import custom_steps as cs\ncs.runner.chains.Chain",
    ],
)
def test_every_spelling_of_an_import_is_seen(source):
    assert f"{TOP}.runner.chains" in map(home, names_used(source, STUDIES))


def test_a_circle_of_packages_needs_no_circle_of_modules():
    assert circles([("p.a.x", "p.b.x"), ("p.b.y", "p.a.y")], "p") == [["p.a", "p.b"]]
