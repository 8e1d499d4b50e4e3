"""A swap as users call for it: the certificate is checked, the candidate is tried, and the engine is told."""

import os
from collections.abc import Mapping
from typing import Any

import msgspec

from tailtwin.model.anchoring import with_anchored_policies
from tailtwin.model.certificate import Certificate, load_certificate
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.goals import parse_goals
from tailtwin.model.pickling import modules_by_value, pickled
from tailtwin.model.units import SECOND, nanoseconds
from tailtwin.policies import INTERFACES
from tailtwin.policies.choosing import name_of_policy
from tailtwin.policies.stamping import stamp_of
from tailtwin.real.control import ask
from tailtwin.real.status import SwapRecord, Swaps
from tailtwin.real.swapping import Description, Order
from tailtwin.validation.trial import try_out

DEFAULT_WATCH = "5min"

_passed_trials: set[bytes] = set()


def swap(
    control: str | os.PathLike[str],
    policies: Mapping[str, Any] | None = None,
    *,
    certificate: Certificate | str | os.PathLike[str] | None = None,
    force: bool = False,
    guard: str | None = None,
    watch: str = DEFAULT_WATCH,
    **by_kind: Any,
) -> Swaps:
    """Change policies in a serving engine, as in `swap(control, ordering="lifo", certificate=path)`.

    For as long as `watch`, the engine puts the old ones back if it misses `guard`, such as "p99<5ms".
    """
    chosen = with_anchored_policies({**(policies or {}), **by_kind})
    if not chosen:
        raise InputError("name a policy to swap in, such as ordering=lifo")
    for kind in chosen.keys() - INTERFACES.keys():
        raise unknown("kind of policy", kind, INTERFACES)
    if guard is not None:
        parse_goals(guard)
    with inside("watch"):
        watch_s = nanoseconds(watch) / SECOND
    stamps = {kind: stamp_of(kind, policy) for kind, policy in chosen.items()}
    if guard is not None and not watch_s:
        raise InputError("watch: a guard needs some time to watch, such as 5min")
    described = ask(control, Description, "describe")
    served = described.served
    partners = {kind: policy for kind, policy in described.policies.items() if kind not in chosen}

    is_certified = False
    try:
        if certificate is None:
            raise InputError("a swap needs a certificate, which `tailtwin validate --certificate` writes")
        is_path = not isinstance(certificate, Certificate)
        found = certificate if isinstance(certificate, Certificate) else load_certificate(certificate)
        with inside(certificate if is_path else "the certificate"):
            found.check_covers(stamps, served.application_digest, served.preset)
            found.check_partners(stamps, {kind: name_of_policy(own) for kind, own in partners.items()})
        is_certified = True
    except InputError as error:
        if not force:
            raise InputError(f"{error}; --force swaps without one") from None

    by_name = {kind: stamps[kind] for kind, policy in chosen.items() if isinstance(_use(policy), str)}
    trial = msgspec.json.encode([served, partners, stamps])
    if len(by_name) < len(chosen) or trial not in _passed_trials:  # An object may hold more than its stamp.
        try_out(served, chosen, partners)
        _passed_trials.add(trial)
    order = Order(chosen, "certified" if is_certified else "forced", by_name, guard, watch_s)
    # The engine may be unable to import the user's module, or may hold an earlier text of it.
    with modules_by_value(_use(policy) for kind, policy in chosen.items() if kind not in by_name):
        packed = pickled(order)
    return Swaps(ask(control, list[SwapRecord], "swap", order=packed.hex()))


def _use(policy: Any) -> Any:
    return policy["use"] if isinstance(policy, dict) else policy
