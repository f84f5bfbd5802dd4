import forkcheck


@forkcheck.each_scenario("forkpool")
def test_forkpool_holds_every_invariant():
    """The gate that users get, on our own pool."""
