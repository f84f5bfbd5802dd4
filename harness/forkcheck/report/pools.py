"""How each pool stands in a report of several."""

from forkcheck.model.summary import Summary


def named(summary: Summary) -> str:
    """The pools that the verdict is about. One that passed, or that never ran, is not named in a failure."""
    titles = [title for title, pool in summary.pools.items() if pool.verdict == summary.verdict]
    titles = titles or [finding.subject for finding in summary.findings if finding.subject]
    return ", ".join(dict.fromkeys(titles)) or summary.subject.title
