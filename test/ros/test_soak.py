import subprocess
import sys
from pathlib import Path

from support.needs import need, need_ros

need_ros()
need("psutil")


def test_a_short_soak_with_loops_bursts_and_bad_frames():
    script = Path(__file__).parents[2] / "benchmarks" / "soak.py"
    command = [sys.executable, script, "--generated", "--frames", "2000"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "2000 of 2000 answered in order" in run.stdout
