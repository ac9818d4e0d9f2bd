import csv
import io
import os
import sys

import pandas as pd
import pytest
from PIL import Image

from helpers import ROOT, python, waves, write_wide
from suites import InProcess
from tempo_bench import cli
from tempo_bench.papers import networks, reproduction

TINY = "--presentations 200 --episodes 30 --workers 1"


@pytest.fixture
def tempo(tmp_path, monkeypatch, capsys):
    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["tempo", *line.split()])
        with pytest.raises(SystemExit) as end:
            cli.main()
        printed = capsys.readouterr()
        assert end.value.code == status, printed
        return printed.out + printed.err

    monkeypatch.chdir(tmp_path)
    return run


@pytest.fixture
def no_workers(monkeypatch):
    """Commands do their jobs in this process, which saves starting another."""
    monkeypatch.setattr("tempo_bench.runner.pools.LocalPool", lambda workers: InProcess())


def test_list_names_everything_without_loading_the_heavy_libraries():
    printed = python("""
import sys
from tempo_bench.cli import app
app(["list"], standalone_mode=False)
assert not {"numba", "torch", "pandas", "matplotlib"} & set(sys.modules)
""")
    assert all(name in printed for name in ("TempoSearch-v0", "rnnpb", "regularities"))


def test_bench_runs_both_examples_and_reports_a_failure(tempo, tmp_path):
    (tmp_path / "models.py").write_text("class A:\n def predict(self, o, state, **k): return 1")
    specs = f"{ROOT}/examples/extremes.py:Extremes {ROOT}/examples/convolution.py:CausalConvolution"
    models = "".join(f" --model {spec}" for spec in [*specs.split(), "models.py:A"])
    printed = tempo(f"bench --env TempoWall-v0 --seeds 2 {TINY}{models}", 1)
    assert "2 of 7 runs failed" in printed and "must return (action, state)" in printed
    table = pd.read_csv("results/quick/results.csv")
    assert table["status"].tolist() == ["ok"] * 4 + ["failed"] * 2
    assert (table["final_accuracy"][:2] == 1).all()
    for name in ("tables/leaderboard.tex", "tables/scores.md", "figures/closed_loop.pdf"):
        assert (tmp_path / "results/quick" / name).stat().st_size > 100


def test_from_a_csv_to_labels_with_text_that_stays_text(tempo, tmp_path, no_workers):
    labels = ("<b>", "=1+1", "$x^$")
    write_wide(tmp_path / "<i>.csv", *waves(30, labels=labels))
    write_wide(tmp_path / "new.csv", *waves(6, seed=1, labels=labels))
    printed = tempo(f"bench --train <i>.csv --model esn --seeds 1 --out r {TINY}")
    assert "Best on validation for <i>.csv: esn" in printed
    page = (tmp_path / "r/report.html").read_text()
    assert "&lt;i&gt;.csv" in page and "<i>" not in page and "rmse in units" in page
    table = pd.read_csv("r/results.csv").set_index("model")
    assert table.loc["nearest-neighbour", "final_accuracy"] == 1
    command = f"predict r/{table.loc['esn', 'model_file']}"
    assert f"tempo {command} NEW.csv" in printed
    write_wide(tmp_path / "far.csv", [[1, 2, 3, 4, 5], [100, 200, 300, 400, 500]], labels[:2])
    assert "1 of these series" in tempo(f"{command} far.csv")
    assert "clipped" not in tempo(f"{command} new.csv")
    rows = list(csv.DictReader((tmp_path / "new-predictions.csv").read_text().splitlines()))
    assert [row["label"] for row in rows] == ["<b>", "'=1+1", "$x^$"] * 2


def test_sensors_go_through_bench_train_and_show(tempo, no_workers):
    sensors = "-c sensors=[-20,0,20] -c steps=12"
    specs = f"{ROOT}/examples/extremes.py:Extremes {ROOT}/examples/convolution.py:CausalConvolution"
    models = "".join(f" --model {spec}" for spec in [*specs.split(), "esn"])
    printed = tempo(f"bench --env TempoWall-v0 --seeds 1 {sensors} {TINY}{models}")
    assert "TempoWall-v0, sensors=[-20, 0, 20], steps=12" in printed and "*" not in printed
    table = pd.read_csv("results/quick/results.csv")
    assert table["final_accuracy"][0] == 1 and table["mse"][0] == table["copy_mse"][0]
    assert table["prediction_skill"][2] > 0

    tempo(f"train esn --env TempoWall-v0 --presentations 50 {sensors} --out m.safetensors")
    tempo(f"show TempoWall-v0 {sensors} --model m.safetensors --out m.gif")
    assert Image.open("m.gif").n_frames == 13
    tempo(f"show TempoWall-v0 {sensors}")
    assert "fitted with 3 sensor" in tempo("show TempoWall-v0 --model m.safetensors", 2)


def test_train_show_and_analyze_on_a_task_file(tempo, tmp_path):
    walls = "".join(f'[[wall]]\nlabel = "${h}^$"\npoints = [[0, 0], [1, {h}]]\n' for h in (1, 2))
    (tmp_path / "t.toml").write_text("[conditions]\nsteps = 12\n" + walls)
    tempo("train lstm --task t.toml --presentations 500 --set hidden_size=4 --out m.safetensors")
    tempo("show t.toml --model m.safetensors --out t.gif")
    assert Image.open("t.gif").n_frames == 13
    tempo(f"show t.toml --model {ROOT}/examples/extremes.py:Extremes --out e.png")
    assert Image.open("e.png").size == (640, 480)
    assert "--task" in tempo("analyze m.safetensors", 2)
    tempo("analyze m.safetensors --task t.toml")
    assert "Missing" not in (tmp_path / "m.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("bench nothing", "unknown suite 'nothing'"),
        ("bench --env Tempo", "unknown env 'Tempo'"),
        ("bench --model lsmt", "unknown model 'lsmt'"),
        ("bench -c steps=0", "steps must be"),
        ("bench -c sensors=[]", "sensors must be a list"),
        ("bench -c steps", "NAME=VALUE"),
        ("bench --test a.csv", "--test needs --train"),
        ("bench --train a.csv", "there is no file a.csv"),
        ("report nowhere", "has no results.json.gz"),
        ("train lstm --env TempoWall-v0 --out .", "is a folder"),
        ("show TempoWall-v0 --out a.txt", "suffix"),
        ("show TempoWall-v0 --episodes 3", "write a .gif"),
        ("show TempoWall-v0 --module a.py:A", "--module is the class of a saved model"),
        ("bench -c steps=8 -c steps=9", "given twice"),
        ("bench regularities -c blank=8 --env TempoDelay-v0", "sweeps it"),
        ("bench --cluster 127.0.0.1:1 --workers 2", "--workers counts local"),
        ("bench --train a.csv --model ideal", "no ideal observer"),
    ],
)
def test_bad_input_gets_one_clear_line_and_writes_nothing(tempo, tmp_path, line, message):
    printed = tempo(line, 2)
    assert message in printed and printed.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_reproduce_draws_every_figure_and_resumes(tempo, tmp_path, monkeypatch):
    monkeypatch.setattr(reproduction, "QUICK", (2, 1000))
    tempo("reproduce --quick --out p --workers 1")
    drawn = sorted(int(path.stem[-2:]) for path in tmp_path.glob("p/figures/figure_*.png"))
    assert drawn == [*range(1, 6), *range(9, 21)]
    table = pd.read_csv("p/claims.csv").set_index("claim")
    claims = table["verdict"]
    assert claims["4.2: the wall is categorised well"] == "fails"  # it has hardly trained
    assert claims["equation 19 gives period N"] == "holds"
    drift = table.loc["equation 24: the state returns after N steps for any b"]
    assert drift["value"] > 0.1
    assert drift["verdict"] == "unclear"  # two cases are too few to say that it fails

    files = pd.read_csv("p/networks/index.csv", index_col=["experiment", "seed"])["model_file"]
    network = tmp_path / "p/networks" / files["wall", 1]
    whole = network.read_bytes()
    network.write_bytes(whole[:-9])
    networks.trained(tmp_path / "p/networks", InProcess(), 2, 1000)
    assert network.read_bytes() == whole  # trained alone now, and beside seed 0 before

    class Idle:
        def run(self, work, items, started):
            assert not items
            return []

    assert len(networks.trained(tmp_path / "p/networks", Idle(), 2, 1000)["wall"]) == 2


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_printing_never_fails_for_want_of_a_character(tempo, tmp_path, monkeypatch, encoding):
    output = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", output)
    tempo("list")
    tempo("train memoryless --env TempoWall-v0 --presentations 20 --out 模型")
    assert b"regularities" in output.buffer.getvalue() and b"\\u6a21" in output.buffer.getvalue()


READER = """
from pathlib import Path
import helper
class Reader:
    def __init__(self, file=None):
        Path("gain" + str(1) + ".png").read_bytes()
    def fit(self, env, **arguments): pass
    def save(self, path): Path(path).write_text("saved")
    def predict(self, observation, state=None, **arguments): pass
"""


@pytest.mark.parametrize(
    "line",
    [
        "train copy --train a.csv --out a.csv",
        "train copy --train a.csv --test b.csv --out new/../b.csv",
        "train copy --train a.csv --out hard",
        "train copy --train soft --out a.csv",
        "train copy --task t.toml --out t.toml",
        "train r.py:Reader --env TempoWall-v0 --out r.py",
        "train r.py:Reader --env TempoWall-v0 --out helper.py",
        "train r.py:Reader --env TempoWall-v0 --out gain1.png",
        "train r.py:Reader --env TempoWall-v0 --set file=b.csv --out b.csv",
        "predict m.html a.csv --out soft",
        "predict a-predictions.csv a.csv",
        "predict m.html a.csv --module r.py:Reader --out helper.py",
        "analyze m.html",
        "analyze m.html --train a.csv --out a.csv",
        "show a.png",
        "show TempoWall-v0 --model a.png --out a.png",
        "show TempoWall-v0 --model r.py:Reader --out gain1.png",
        "bench --model copy --train o/results.csv --out o",
        "bench --model copy --train a.csv --test o/tables/data.csv --out o/tables/..",
        "bench --model copy --train a.csv --out linked",
    ],
)
def test_no_command_overwrites_an_input(tempo, tmp_path, line):
    for folder in ("o/tables", "linked"):
        (tmp_path / folder).mkdir(parents=True)
    for name in ("a.csv", "b.csv", "o/results.csv", "o/tables/data.csv"):
        write_wide(tmp_path / name, *waves(12))
    for name in ("t.toml", "helper.py", "gain1.png", "m.html", "a.png", "a-predictions.csv"):
        (tmp_path / name).write_text("# mine")
    (tmp_path / "r.py").write_text(READER)
    os.link("a.csv", "hard")
    os.symlink("a.csv", "soft")
    os.symlink("../a.csv", "linked/report.html")

    def contents():
        files = [path for path in tmp_path.rglob("*") if "__pycache__" not in path.parts]
        return {path: path.is_file() and path.read_bytes() for path in files}

    before = contents()
    assert "would overwrite the input" in tempo(line, 2)
    assert contents() == before
