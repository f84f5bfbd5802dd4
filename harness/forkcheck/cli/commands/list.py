"""`forkcheck list`."""


def command() -> None:
    """Name the built-in scenarios, experiments, pools and services, and the invariants."""
    from forkcheck.driver.adapters import BUILT_IN
    from forkcheck.model import experiment
    from forkcheck.model.scenario import built_in, load_scenario
    from forkcheck.model.service import built_in_services, read_service
    from forkcheck.model.verdict import MEANINGS

    scenarios = {name: load_scenario(name).description for name in built_in()}
    experiments = {name: experiment.load_experiment(name).description for name in experiment.built_in()}
    services = {name: read_service(path).description for name, path in built_in_services().items()}
    lists = {"scenarios": scenarios, "experiments": experiments, "pools": BUILT_IN, "services": services}
    for title, entries in (lists | {"invariants": MEANINGS}).items():
        print(title, *(f"  {name:18}{text}" for name, text in entries.items()), sep="\n")
