"""`forkcheck list`."""


def command() -> None:
    """Name the built-in scenarios and pools, and the invariants."""
    from forkcheck.driver.adapters import BUILT_IN
    from forkcheck.model.scenario import built_in, load_scenario
    from forkcheck.model.verdict import MEANINGS

    scenarios = {name: load_scenario(name).description for name in built_in()}
    for title, entries in (("scenarios", scenarios), ("pools", BUILT_IN), ("invariants", MEANINGS)):
        print(title, *(f"  {name:18}{text}" for name, text in entries.items()), sep="\n")
