"""The dock in real QGIS. The steps are in `desktop_steps.py`, which runs inside it."""

import os
import subprocess

import pytest
from support import ROOT, shared


@pytest.mark.desktop
def test_the_dock(tmp_path):
    environment = os.environ | {"DELFT": str(shared("data/delft_centre")), "SCRATCH": str(tmp_path)}
    done = subprocess.run(
        [ROOT / "scripts/in-desktop", ROOT / "tests/desktop_steps.py"],
        capture_output=True,
        text=True,
        env=environment,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr[:6000]
    assert "all steps done" in done.stdout
