"""What watching costs a program, in CPU time of the whole tree: forkcheck's own processes and the program's.

forkcheck's start costs the same whatever the program does, so the cost of watching a program that does nothing is
taken off, and shown apart.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile

SAY = "events = os.open(os.environ.get('FORKCHECK_EVENTS', os.devnull), os.O_WRONLY | os.O_APPEND)\n"
WRITES = "out = os.open(os.devnull, os.O_WRONLY)\nfor _ in range(1_000_000):\n    os.write(out, b'x')\n"
CHILDREN = """
gate, key = os.pipe()
for _ in range({count}):
    if not os.fork():
        os.close(key), os.read(gate, 1), os._exit(0)
os.close(key)
for _ in range({count}):
    os.wait()
"""
PROGRAMS = {
    "nothing": "",
    "a million writes": WRITES,
    "a million writes, with the event file open": f"{SAY}os.write(events, b'done a\\n')\n{WRITES}",
    **{f"{count:,} live children": CHILDREN.format(count=count) for count in (250, 500, 1000)},
    "10,000 reported tasks": f"{SAY}for task in range(10_000):\n    os.write(events, b'done %d\\n' % task)\n",
}


def cpu_seconds(command):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    said = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stderr
    assert "watch" not in command or b"exited with 0" in said, said
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    bare, watched = ({name: [] for name in PROGRAMS} for _ in range(2))
    with tempfile.TemporaryDirectory() as out:
        for _ in range(rounds):
            for name, code in PROGRAMS.items():
                program = [sys.executable, "-c", f"import os\n{code}"]
                bare[name].append(cpu_seconds(program))
                watched[name].append(
                    cpu_seconds([sys.executable, "-m", "forkcheck", "watch", "--out", out, "--", *program])
                )
    bare, watched = ({name: statistics.median(times) for name, times in table.items()} for table in (bare, watched))
    start = watched.pop("nothing") - bare["nothing"]
    print(f"forkcheck's start and report: {start:.2f} s\n\n| program | bare | watched | ratio |\n|---|---|---|---|")
    for name, seconds in watched.items():
        print(f"| {name} | {bare[name]:.2f} s | {seconds - start:.2f} s | {(seconds - start) / bare[name]:.2f}x |")


if __name__ == "__main__":
    main()
