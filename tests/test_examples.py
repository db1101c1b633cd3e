"""The models, the benchmark and the code in the manual all run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


def test_the_shared_generator_model_recovers_its_truth():
    samples = runpy.run_path(ROOT / "models/shared_generator.py")["main"]()
    for name, truth in {"rate": 3.0, "mean": [0.1, 0.15, 0.2, 0.35, 0.2]}.items():
        assert np.all(np.abs(samples[name].mean(0) - np.array(truth)) < 4.5 * samples[name].std(0))


def test_the_benchmark_prints_a_ratio():
    command = [sys.executable, ROOT / "experiments/benchmark.py", "--quick", "--only", "gem"]
    output = subprocess.run(command, capture_output=True, check=True, timeout=300, encoding="utf-8")
    assert re.search(r"\| GEM.*\| \d+\.\d× \|", output.stdout)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_in_the_manual(page):
    blocks = re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    assert blocks
    exec(compile("\n".join(blocks), page.name, "exec"), {})
