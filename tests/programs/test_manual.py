"""Every block of code in the manual runs, in an empty folder, and every link leads somewhere."""

import os
import re
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# CI itself installs and runs the tests. The benchmark is cut short.
PRELUDE = """
pip() { :; }
pytest() { :; }
python() { case $1 in *benchmark.py) set -- "$@" --quick --only gem;; esac; command python "$@"; }
"""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def pages_with(language, but=""):
    found = [page for page in PAGES if blocks(page, language) and page.name != but]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


def shell(script, folder):
    (folder / "experiments").symlink_to(ROOT / "experiments")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(folder / "cache")}
    command = ["bash", "-ec", PRELUDE + script.replace(" && ", "\n")]
    subprocess.run(command, cwd=folder, env=settings, check=True, timeout=900)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pages_with("python")
def test_python(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


@pytest.mark.slow
@pages_with("sh", but="devices.md")
def test_shell(page, tmp_path):
    shell("\n".join(blocks(page, "sh")), tmp_path)


@pytest.mark.slow
def test_the_program_for_two_machines_on_loopback(tmp_path):
    page, rng = ROOT / "docs/devices.md", np.random.default_rng(0)
    (tmp_path / "fit.py").write_text(*blocks(page, "py"))
    for number in range(2):
        np.save(tmp_path / f"part-{number}", rng.normal(2 * number - 1, 0.1, (100, 1)))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        script = blocks(page, "sh")[0].replace(
            "10.0.0.1:7654", f"127.0.0.1:{probe.getsockname()[1]}"
        )
    shell(re.sub("#.*", "&", script) + "wait", tmp_path)
    first, second = (np.bincount(np.load(tmp_path / f"labels-{n}.npy")).argmax() for n in range(2))
    assert first != second


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_kinds_of_block(page):
    text = page.read_text("utf-8")
    kinds = {"api.md": {"pycon"}, "devices.md": {"py", "python", "sh"}}  # pycon: from docstrings
    assert set(re.findall(r"(?m)^```(\w+)", text)) <= kinds.get(page.name, {"python", "sh"})
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_reference_is_current():
    page = runpy.run_path(ROOT / "docs/build_api.py")["page"]()
    assert page == (ROOT / "docs/api.md").read_text("utf-8"), "Run python docs/build_api.py"
