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


def test_imports_point_one_way():
    graph = {}
    for level, package in enumerate(PACKAGES):
        for path in package.rglob("*.py"):
            tree = ast.parse(path.read_bytes())
            used = {name.partition(".")[0] for name in imports(ast.walk(tree))}
            assert not used & {higher.name for higher in PACKAGES[level + 1 :]}, path
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            graph[name] = set(imports(tree.body))
    assert len(graph) > 100
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle of modules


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
