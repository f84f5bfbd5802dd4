"""Installs each of forkcheck's dependencies at its lower bound."""

import subprocess
import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
pins = [requirement.replace(">=", "==") for requirement in project["dependencies"]]
subprocess.run([sys.executable, "-m", "pip", "install", "-q", *pins], check=True)
