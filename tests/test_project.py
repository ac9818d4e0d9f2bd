"""The project as a whole: its imports, its manual and its wheel."""

import ast
import graphlib
import os
import re
import subprocess
import sys
import zipfile

import pytest

from helpers import ROOT, python

PACKAGES = [ROOT / "tempo_env", ROOT / "models/tempo_models", ROOT / "benchmarks/tempo_bench"]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def imports(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


# The top of each package. Each part may import only those before it.
ORDER = {
    "tempo_env": "util compiled geometry tasks registry dynamics recordings episodes scoring "
    "render envs sb3",
    "tempo_models": "agent linear_rnnpb engine cells graphs base training plugins zoo registry",
    "tempo_bench": "util suite evaluation results runner analysis report papers cli",
}


def modules():
    for package in PACKAGES:
        for path in package.rglob("*.py"):
            yield (
                path.relative_to(package.parent).with_suffix("").parts,
                ast.parse(path.read_bytes()),
            )


def test_imports_point_one_way_between_packages_folders_and_modules():
    parts = [(package, part) for package, order in ORDER.items() for part in order.split()]
    graph = {}
    for name, tree in modules():
        graph[".".join(name)] = set(imports(tree.body))
        if name[1] != "__init__":
            higher = parts[parts.index(name[:2]) + 1 :]
            used = {tuple(module.split(".")[:2]) for module in imports(ast.walk(tree))}
            assert not used & {*higher, *((p,) for p, _ in higher if p != name[0])}, name
    assert len(graph) > 100
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle of modules


def test_the_benchmark_asks_an_agents_type_in_one_place():
    probe = re.compile(r"(isinstance|hasattr|getattr|type)\((self\.)?(agent|model)\b[^.]")
    asking = {
        ".".join(name)
        for name, tree in modules()
        if name[0] == "tempo_bench" and name[1] != "suite" and probe.search(ast.unparse(tree))
    }
    assert asking == {"tempo_bench.evaluation.adapter"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_resolve_and_its_code_runs(page, tmp_path):
    text = page.read_text("utf-8")
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    code = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if name := re.match(r"# (\w+\.\w+)\n", block):  # a file that later blocks use
            (tmp_path / name[1]).write_text(block, "utf-8")
        elif language == "python":
            code.append(block)
    if code:
        (tmp_path / "page.py").write_text("\n".join(code), "utf-8")
        python("import runpy; runpy.run_path('page.py', run_name='__main__')", cwd=tmp_path)


def test_a_wheel_built_from_the_sdist_runs_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site = tmp_path / "site"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {
        package.name for package in PACKAGES
    }
    printed = python(
        f"""
import sys, tempo_env, tempo_models, tempo_bench
assert all(p.__file__.startswith({str(site)!r}) for p in (tempo_env, tempo_models, tempo_bench))
from tempo_bench.cli import main
sys.argv = "tempo bench regularities --env TempoOrder-v0 --model copy --seeds 1 --workers 1".split()
main()
""",
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    assert "lstm *" in printed
    assert "Leaderboard" in (tmp_path / "results/regularities/report.html").read_text("utf-8")
