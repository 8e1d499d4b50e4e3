"""Which functions take part in a scenario's shared log."""

from tailtwin.model.application import every_step
from tailtwin.model.callgraph import CallGraph
from tailtwin.model.errors import InputError
from tailtwin.model.languages import language_of
from tailtwin.model.scenario import Scenario


def log_users(scenario: Scenario, graph: CallGraph) -> frozenset[str]:
    """Handlers, steps that append or read, and the steps that call those and so pass a position on."""
    functions = scenario.functions
    users = [
        name
        for name, function in functions.items()
        if any(step.append is not None or step.read for step in every_step(function.steps))
    ]
    for name, group in scenario.groups.items():
        if group.policies.cut is not None:
            raise InputError(f"groups.{name}.policies.cut: there is one log; set policies.cut")
    if scenario.logbook is None:
        if users:
            raise InputError(f"functions.{users[0]}: to append or read, the scenario needs a [logbook] table")
        return frozenset()
    import networkx as nx  # Other scenarios start sooner without it.

    foreign = {name for name, function in functions.items() if language_of(function.handler) != "Python"}
    users += [
        name for name, function in functions.items() if function.handler is not None and name not in foreign
    ]
    callers = graph.digraph().subgraph(functions.keys() - foreign | set(users)).reverse(copy=False)
    users = [name for layer in nx.bfs_layers(callers, users) for name in layer]
    service_of = scenario.service_of
    foreign_services = {service_of[name] for name in foreign}
    for name in users:
        if service_of[name] in foreign_services:
            raise InputError(f"functions.{name}: a service that uses the log can have only Python handlers")
        if functions[name].handler is not None and functions[name].steps is not None:
            raise InputError(
                f"functions.{name}: with a [logbook], a function has steps or a handler, not both"
            )
        if functions[name].work_share != 1 or (scenario.tape and functions[name].handler is None):
            raise InputError(f"functions.{name}: steps that use the log can have no cpu_share and no tape")
        if any(step.join is not None for step in every_step(functions[name].steps)):
            raise InputError(
                f"functions.{name}: steps that use the log, or lead to a handler, can have no join"
            )
    for name, kind in scenario.requests.items():
        for callee in filter(users.__contains__, kind.calls):
            if functions[callee].retries and kind.calls.count(callee) > 1:
                raise InputError(
                    f"requests.{name}: the log could not tell a second call of {callee} from a retry"
                )
    return frozenset(users)
