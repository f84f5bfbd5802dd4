"""Every command in the manual is run, page by page and on a small budget. Its links and tables are checked too."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from forkcheck.model import scenario
from forkcheck.model.faults import FaultKind
from forkcheck.model.plan import Crash, Poison, Work

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs" / "tutorial.md"
SLOW = ("services", "load", "pools", "search", "export")
COMMAND = re.compile(r"^(?:    |\$ )((?:seq 8 \| )?forkcheck .*?|tox .*?|pytest\b.*?)(?: +#.*)?$", re.MULTILINE)
FILE = re.compile(r"```\w+\n# (\S+\.\w+)\n(.*?)```", re.DOTALL)
# A later option wins, so these cut each command short.
BUDGETS = {
    r"(forkcheck run\b.*)": r"\1 --runs 2 --time 2s --seed 1 --jobs 1",
    # Later commands need its finding, however slow the machine is.
    r"(run worker-crash --pool multiprocessing.*) --time 2s": r"\1",
    # A service may take longer than that to start.
    r"(run .*--pool (?:celery|php-fpm|\S+\.toml).*) --runs 2 --time 2s": r"\1 --runs 1 --time 20s",
    r"(forkcheck sweep .*)": r"\1 --time 1s --jobs 1",
    r"(forkcheck replay .*)": r"\1 --times 1",
    r"(forkcheck load\b.*)": r"\1 --time 0.2s --workers 1",
    r"--time [23]s (.*-- )": r"--time 0.5s \1",
    r"--sweep ": r"--sweep --runs 2 ",
    r"~/venvs/old-pebble|VIRTUALENV": sys.executable,
    r"--tx \S+": "--tx popen",
}
# Only these have a bug to find. On so small a budget the first must show it, and the second may.
FAILING = (
    r"run hang.toml|run worker-crash --pool multiprocessing|classic.php|(replay|shrink) \S+no-hang-1.json(?! --pool)"
)
FAULTY = (
    r"(run|sweep|load|replay) .*"
    r"(futures|multiprocessing|pebble|loky|mpire|billiard|deadpool|gunicorn|php-fpm|celery|specimens|scorecard)"
)
HANG = "forkcheck run hang.toml --pool multiprocessing --runs 1 --seed 1"
SHARD = "forkcheck run steady --runs 2 --jobs 1 --seed 1 --out"
BEFORE = {
    "ci.md": [HANG],
    "reports.md": [f"{SHARD} shard-1 && ln -s ../shard-1 reports/latest", "mkdir downloads"]
    + [f"cp -r shard-1 {copy}" for copy in ("shard-2", "downloads/one")],
}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, marks=[pytest.mark.long] * (page.stem in SLOW)) for page in PAGES if page != TUTORIAL],
    ids=lambda page: page.name,
)
def test_the_commands_of_a_page_work_in_order(page, workdir):
    text = page.read_text()
    for folder in ("examples", "tests/specimens", "reports/scorecard"):
        shutil.copytree(ROOT / folder, workdir / folder)
    shutil.copy(ROOT / "examples/gate/mypool.py", workdir)
    (workdir / "hang.toml").write_text('workers = 1\nload = {batches = 1, tasks = 1}\nfaults.kinds = ["sigkill"]')
    (workdir / "pytest.ini").write_text("[pytest]\ntestpaths = test_it.py")
    (workdir / "test_it.py").write_text("def test_it():\n    assert __name__ == 'test_it'")
    for name, content in FILE.findall(text):
        (workdir / name).write_text(content)
    for command in [*BEFORE.get(page.name, []), *map(shortened, COMMAND.findall(text))]:
        if "php " in command and not shutil.which("php"):
            continue
        done = run(command)
        said = done.stdout + done.stderr
        statuses = [1] if re.search(FAILING, command) else [0, 1, 3] if re.search(FAULTY, command) else [0, 3]
        assert done.returncode in statuses, f"{command}\n{said}"
        assert done.returncode == 0 or re.search(r"^(FAIL|INCONCLUSIVE) ", said, re.MULTILINE), f"{command}\n{said}"


@pytest.mark.long
def test_the_tutorial_fails_until_its_fix_is_made(workdir):
    pool = Path(shutil.copy(ROOT / "examples/tutorial/tinypool.py", workdir))
    before, diff, after = re.split(r"```diff\n(.*?)```", TUTORIAL.read_text(), flags=re.DOTALL)

    def follow(part):
        return [run(each.replace(":TinyPool", ":TinyPool --runs 1 --seed 1")) for each in COMMAND.findall(part)]

    search, *rest = follow(before)
    assert [done.returncode for done in (search, *rest)] == [1, 0, 1]
    assert "tinypool.py:19 in run_in_worker" in search.stdout
    old, new = (re.sub(r"(?m)^.", "", re.sub(rf"(?m)^[{other}].*\n", "", diff)) for other in "+-")
    pool.write_text(pool.read_text().replace(old, new))
    regression, search = follow(after)
    # One run does not exercise all that a pass needs.
    assert (regression.returncode, search.returncode in (0, 3)) == (0, True), regression.stdout + search.stdout


def run(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    return subprocess.run(command, shell=True, env=environment, capture_output=True, text=True, timeout=300)


def shortened(command):
    if command.startswith("tox"):
        # The benchmarks take many minutes, so their scripts only read the arguments.
        name, arguments = re.fullmatch(r"tox -e (\w+)(?: -- (.*))?", command).groups("")
        script = re.search(rf"^ +{name}: python (\S+)", (ROOT / "tox.ini").read_text(), re.MULTILINE)[1]
        return f"python {ROOT / script} {arguments} --help"
    for pattern, replacement in BUDGETS.items():
        command = re.sub(pattern, replacement, command)
    return command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def test_the_manual_explains_every_key_of_a_scenario():
    keys = [key for table in (scenario.Scenario, scenario.Load, scenario.Faults) for key in table.__struct_fields__]
    names = [
        *keys,
        *scenario.built_in(),
        *(name for kind in (FaultKind, Crash, Poison, Work) for name in get_args(kind)),
    ]
    text = (ROOT / "docs" / "scenarios.md").read_text()
    assert [name for name in names if not re.search(rf"`\[?{name}\]?`", text)] == []
