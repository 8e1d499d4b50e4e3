"""Which of a validation's policies, if any, has earned a certificate."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import msgspec

from tailtwin.model.certificate import Certificate, Evidence, PolicyStamp, application_digest, application_of
from tailtwin.model.deployment import Deployment
from tailtwin.model.result import version
from tailtwin.policies.stamping import stamp_of
from tailtwin.validation.judging import Cell, Verdict, is_no_worse

Stamps = dict[str, PolicyStamp]


class Entrant(NamedTuple):
    """One choice of policies, with its cell at each load."""

    deployment: Deployment
    stamps: Stamps
    cells: list[Cell]


def policies_of(deployment: Deployment) -> dict[str, Any]:
    cut = {} if deployment.scenario.logbook is None else {"cut": deployment.cut}
    return {"balancer": deployment.balancer} | deployment.groups[0].policies | cut


def stamps_of(deployment: Deployment) -> Stamps:
    return {kind: stamp_of(kind, chosen) for kind, chosen in policies_of(deployment).items()}


def certify(
    entrants: Sequence[Entrant], replaced: Stamps, verdict: Verdict
) -> tuple[Certificate | None, str]:
    """The best of those that qualify, and what to tell the user."""
    if verdict != "pass":
        return None, "No certificate: only a pass earns one."
    incumbent = next(entrant for entrant in entrants if entrant.stamps == replaced)
    candidates = [entrant for entrant in entrants if entrant.stamps != replaced] or [incumbent]
    objections = [_objection(candidate, incumbent) for candidate in candidates]
    qualified = [
        candidate for candidate, objection in zip(candidates, objections, strict=True) if not objection
    ]
    if not qualified:
        pairs = zip(candidates, objections, strict=True)
        return None, "No certificate: " + "; ".join(
            f"{_name(one, incumbent)} {why}" for one, why in pairs
        ) + "."
    best = min(qualified, key=lambda one: prod(cell.measured.latency_us.p99 or 0 for cell in one.cells))
    measured = best.cells[0].measured
    certificate = Certificate(
        policies=best.stamps,
        replaces=replaced,
        application=application_of(measured.scenario),
        application_digest=application_digest(measured.scenario),
        runtime=msgspec.to_builtins(best.deployment.runtime) | {"cores": best.deployment.runtime.cores},
        platform=measured.scenario["platform"],
        loads=[
            Evidence(
                cell.measured.scenario.get("load", {}),
                cell.simulated.latency_us.p99 or 0,
                cell.measured.latency_us.p99 or 0,
                rival.measured.latency_us.p99,
            )
            for cell, rival in zip(best.cells, incumbent.cells, strict=True)
        ],
        scaled_by=measured.measurement.scaled_by if measured.measurement else None,
        version=version(),
    )
    return certificate, f"Certified: {_name(best, incumbent)}, in place of {_name(incumbent, best)}."


def _objection(candidate: Entrant, incumbent: Entrant) -> str:
    if stamps_of(candidate.deployment) != candidate.stamps:
        return "was edited during the runs"
    for cell, rival in zip(candidate.cells, incumbent.cells, strict=True):
        if cell.verdict != "pass":
            return f"was not predicted well ({cell.reason})"
        if not is_no_worse(cell, rival):
            return f"measured worse than {_name(incumbent, candidate)}"
    return ""


def _name(entrant: Entrant, other: Entrant) -> str:
    """By the policies in which it differs from the other."""
    own = {kind: stamp for kind, stamp in entrant.stamps.items() if stamp != other.stamps.get(kind)}
    stamps = own or entrant.stamps
    return ", ".join(f"{kind} = {stamp.name}{stamp.parameters or ''}" for kind, stamp in stamps.items())
