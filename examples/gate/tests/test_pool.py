from mypool import MyPool

import forkcheck


@forkcheck.each_scenario(MyPool)
def test_pool():
    """Each scenario is a test."""
