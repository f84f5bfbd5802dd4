"""`forkcheck list`."""


def command() -> None:
    """Name the built-in scenarios, experiments and pools, and the invariants."""
    from forkcheck.driver.adapters import BUILT_IN
    from forkcheck.model import experiment
    from forkcheck.model.scenario import built_in, load_scenario
    from forkcheck.model.verdict import MEANINGS

    scenarios = {name: load_scenario(name).description for name in built_in()}
    experiments = {name: experiment.load_experiment(name).description for name in experiment.built_in()}
    lists = (("scenarios", scenarios), ("experiments", experiments), ("pools", BUILT_IN), ("invariants", MEANINGS))
    for title, entries in lists:
        print(title, *(f"  {name:18}{text}" for name, text in entries.items()), sep="\n")
