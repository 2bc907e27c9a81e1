import subprocess
import sys

from tests.support.components import ROOT


def test_a_short_storm_leaves_no_violation(image):
    command = [sys.executable, "-m", "tests.chaos", "--seed=7", "--kills=15", f"--image={image}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout + done.stderr
    last = done.stdout.splitlines()[-1]
    assert all(
        count in last for count in ("15 kills", "6 workflows", "duplicated", " 0 violations")
    )
