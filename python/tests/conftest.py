import os
import subprocess

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def scarpd(tmp_path, monkeypatch):
    """Runs the binary that `make test-python` names, in the test's own folder, and returns its output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        done = subprocess.run([os.environ["SCARPD"], *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture
def loans():
    """A frame with gaps, and its labels. The risk falls with the income, and rises with arrears."""
    random, rows = np.random.default_rng(1), 1500
    x = pd.DataFrame(
        {
            "income": random.integers(10, 100, rows) * 1000,
            "ratio": random.random(rows).round(2),
            "job": random.choice(["clerk", "nurse", "cook"], rows),
            "arrears": random.random(rows) < 0.2,
        }
    )
    risk = (x["income"] < 30_000) | (x["arrears"] & (x["job"] == "cook")) | (x["ratio"] > 0.9)
    y = pd.Series(np.where(risk ^ (random.random(rows) < 0.03), "bad", "good"), name="class")
    x.loc[random.random(rows) < 0.05, "ratio"] = np.nan
    x.loc[random.random(rows) < 0.05, "job"] = None
    return x, y
