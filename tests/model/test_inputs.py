"""Files as people save them, and the stored formats of every release."""

import json
from pathlib import Path

import pytest

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.baseline import Baseline
from forkcheck.model.errors import UsageError
from forkcheck.model.history import History
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.model.summary import Replay, Summary

SAMPLES = Path(__file__).parent / "formats" / "1"
STORED = {"replay.json": Replay, "history.json": History, "summary.json": Summary, "baseline.json": Baseline}
CLEAN = '[load]\nduration = ["0ms", "1500ms"]\npayload = "4096B"\n[faults]\nkill_signals = ["SIGKILL"]\n'


def scenario_of(tmp_path, content):
    path = tmp_path / "mine.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return codec.plain(load_scenario(path))


@pytest.mark.parametrize(
    "written",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("1500ms", "1.5s"),
        CLEAN.replace('"1500ms"', "1.5"),
        CLEAN.replace("1500ms", " 1500 MS "),
        CLEAN.replace("4096B", "4 KiB"),
        CLEAN.replace("SIGKILL", "sigkill"),
        CLEAN.replace("SIGKILL", "KILL"),
    ],
)
def test_a_scenario_as_people_save_it_reads_like_a_clean_one(tmp_path, written):
    assert scenario_of(tmp_path, written) == scenario_of(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("wrkers = 2", "unknown key 'wrkers'; did you mean 'workers'?"),
        ("[load]\npaylod = 1", "load: unknown key 'paylod'; did you mean 'payload'?"),
        ('[faults]\nkinds = ["kill-bsy"]', r"faults.kinds[0]: unknown value 'kill-bsy'; did you mean 'kill-busy'?"),
        ('[faults]\nkill_signals = ["KIL"]', "did you mean 'kill'?"),
        ('[faults]\nkill_signals = ["STOP"]', "SIGSTOP ends no process"),
        ("workers = [8, 2]", "runs backwards"),
        ("workers = 100000", "between 1 and 256"),
        ("workers = true", "not a whole number"),
        ("[load]\ntasks = 900000", "more than 1000000 tasks"),
        ('[load]\npayload = "9GB"', "payload must lie between"),
        ("workers = [1, ", "not valid TOML"),
        ("format = 2\nnovelty = 1", "upgrade forkcheck"),
        (b"\xff\xfe", "not UTF-8"),
        pytest.param("#" * 2**21, "larger than the limit", id="huge"),
    ],
)
def test_a_wrong_scenario_is_refused_with_its_place_and_cause(tmp_path, written, words):
    with pytest.raises(UsageError) as refusal:
        scenario_of(tmp_path, written)
    assert "mine.toml" in str(refusal.value)
    assert words in str(refusal.value)


def test_the_built_in_scenarios_load():
    assert all(load_scenario(name).description for name in built_in())
    assert len(built_in()) >= 5


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part, strict=True))
    return whole == part


@pytest.mark.parametrize("name", STORED)
def test_a_stored_file_of_format_1_opens_whole(tmp_path, name):
    text = (SAMPLES / name).read_text()
    (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert holds(json.loads(codec.encode(codec.read_json(tmp_path / name, STORED[name]))), json.loads(text))


@pytest.mark.parametrize("name", STORED)
def test_a_truncated_or_newer_file_is_refused(tmp_path, name):
    text, path = (SAMPLES / name).read_text(), tmp_path / name
    path.write_text(text[: len(text) // 2])
    with pytest.raises(UsageError, match="not complete JSON"):
        codec.read_json(path, STORED[name])
    path.write_text(json.dumps(json.loads(text) | {"format": 2, "novelty": 1}))
    with pytest.raises(UsageError, match="upgrade forkcheck"):
        codec.read_json(path, STORED[name])


def test_a_stored_scenario_and_history_keep_their_meaning():
    scenario = load_scenario(SAMPLES / "scenario.toml")
    assert (scenario.workers.high, scenario.load.payload.high, scenario.faults.storm_duration.low) == (4, 70_000, 5)
    assert judge(codec.read_json(SAMPLES / "history.json", History)).findings == ["no-hang"]
