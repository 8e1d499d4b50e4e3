"""What a live mid-tier can run, and the making of its crew."""

from typing import TYPE_CHECKING, Any

from tailtwin.model.application import every_step
from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.errors import InputError
from tailtwin.model.handlers import Handlers
from tailtwin.model.languages import language_of
from tailtwin.model.plan import Plan
from tailtwin.real.crew_handlers import HandlerCrew
from tailtwin.real.joins import Joins

if TYPE_CHECKING:
    from tailtwin.real.blueprint import Blueprint


def check_mid_tier(deployment: Deployment, group: NodeGroup) -> None:
    if not group.mid_tier:
        return
    functions, where = deployment.scenario.functions, "a live mid-tier runs in the engine's own process"
    if group.runtime.isolation == "sandbox":
        raise InputError(f"runtime.isolation: {where}, which is no sandbox")
    for name, function in functions.items():
        if deployment.service_of[name] in group.mid_tier:
            if function.handler is not None and language_of(function.handler) != "Python":
                raise InputError(f"functions.{name}.handler: {where}, so it takes steps or Python")
            if name in deployment.log_users:
                raise InputError(f"functions.{name}: {where}, which cannot use the shared log")
    detours = group.runtime.internal_calls == "gateway" or any(
        step.gateway for function in functions.values() for step in every_step(function.steps)
    )
    is_embedded = (
        deployment.runtime.gateway == "embedded" and len(deployment.groups) * group.runtime.most_nodes == 1
    )
    if detours and not is_embedded and group.pools.keys() - group.mid_tier:
        raise InputError(
            "a call that came back through the gateway would wait for the mid-tier that made it; "
            "give the leaves a group of their own"
        )


def new_crew(engine: Any, blueprint: "Blueprint", node: int) -> HandlerCrew:
    deployment = blueprint.deployment
    plan = Plan(deployment, live=True)
    handlers = Handlers(deployment.scenario, set(deployment.group_of(node).mid_tier), live=True)
    joins = Joins(blueprint.joins_fd, plan.join_count)
    engine.hub.add_front(blueprint.marks)
    crew = HandlerCrew(handlers, engine, plan, joins, deployment.scenario.seed, blueprint.worker_cpus(node))
    if blueprint.marks:
        crew.record(blueprint.marks)
    return crew
