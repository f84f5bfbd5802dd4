import subprocess
import sys
from pathlib import Path


def test_a_dozen_drawn_programs_get_the_verdicts_that_they_deserve(tmp_path):
    command = [sys.executable, Path(__file__).with_name("verdicts.py"), "--count=12", "--jobs=2", f"--out={tmp_path}"]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stdout + finished.stderr
