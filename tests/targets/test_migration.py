import shutil
from pathlib import Path

from forkcheck.report.review import review

FORMAT_1 = Path(__file__).parents[1] / "model" / "formats" / "1" / "watch"


def test_the_findings_of_a_watch_in_format_1_still_stand(workdir):
    shutil.copytree(FORMAT_1, "report")
    summary, _ = review(["report"], None)
    assert {finding.invariant for finding in summary.findings} == {"max-workers", "exactly-once", "no-hang"}
    assert (summary.verdict, summary.reasons) == ("fail", [])
