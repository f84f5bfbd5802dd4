"""A summary as JUnit XML: one test case for each invariant, and one for the verdict as a whole."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from forkcheck.model.summary import Summary
from forkcheck.model.units import counted
from forkcheck.model.verdict import Invariant
from forkcheck.report import pools, text

_TOTALS = {
    "tests": "testcase",
    "failures": "testcase/failure",
    "errors": "testcase/error",
    "skipped": "testcase/skipped",
}


def render(summary: Summary, folder: Path) -> str:
    suite = _element("testsuite", name=f"forkcheck {summary.command}: {pools.named(summary)}")
    properties = SubElement(suite, "properties")
    facts = {"seed": summary.seed, "runs": summary.runs, **summary.host}
    properties.extend(_element("property", name=name, value=fact) for name, fact in facts.items() if fact is not None)
    for name in summary.invariants:
        _add_case(suite, summary, name, _of_invariant(summary, name))
    _add_case(suite, summary, "verdict", _of_verdict(summary, suite)).set("time", f"{summary.seconds:.3f}")
    totals = {total: str(len(suite.findall(path))) for total, path in _TOTALS.items()}
    suite.attrib |= totals | {"time": f"{summary.seconds:.3f}"}
    # The schema that CI servers check against, junit-10.xsd, has no count of skipped cases here.
    del totals["skipped"]
    suites = Element("testsuites", totals, time=suite.attrib["time"])
    suites.append(suite)
    indent(suites)
    return tostring(suites, encoding="unicode")


def _element(tag: str, content: str = "", **attributes: object) -> Element:
    """XML cannot hold most control characters, not even escaped."""
    element = Element(tag, {key: text.printable(str(value)) for key, value in attributes.items()})
    element.text = text.printable(content) or None
    return element


def _add_case(suite: Element, summary: Summary, name: str, result: Element | None) -> Element:
    pool = "merged" if summary.pools else summary.subject.pool
    case = _element("testcase", classname=f"forkcheck.{pool}", name=name, time=0)
    case.extend([] if result is None else [result])
    suite.append(case)
    return case


def _of_invariant(summary: Summary, name: Invariant) -> Element | None:
    tally = summary.invariants[name]
    if text.standing(tally) == "accepted":
        return _element("skipped", message="it fails only as the baseline accepts")
    if tally.verdict == "pass":
        return None
    if tally.verdict != "fail":
        doubts = ": ".join(filter(None, ["inconclusive", "; ".join(tally.doubts)]))
        return _element("skipped", message="not exercised" if tally.verdict == "not-applicable" else doubts)
    findings = [finding for finding in summary.findings if name in (finding.invariant, *finding.also)]
    evidence = "\n\n".join(text.render_finding(summary, finding) for finding in findings)
    message = findings[0].breach.text if findings else f"broken in {counted(tally.failed, 'run')}"
    return _element("failure", evidence, message=message, type=name)


def _of_verdict(summary: Summary, suite: Element) -> Element | None:
    """Only a pass is green."""
    if summary.verdict == "inconclusive":
        return _element("error", message=f"inconclusive: {'; '.join(summary.reasons)}", type="inconclusive")
    if summary.verdict == "pass":
        return None
    if summary.reasons or suite.find("testcase/failure") is None:
        return _element("failure", message="; ".join(summary.reasons) or "failed", type="fail")
    return _element("skipped", message="see the invariants that failed")
