"""How much of each function's own time was on a core. A trace cannot tell, so the user may say."""

from collections.abc import Mapping
from typing import Any

from tailtwin.model.application import ASSUMED
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.tape import Tape
from tailtwin.model.units import format_ns, nanoseconds, split_unit
from tailtwin.traces.naming import Origin

Amount = str | float
# For the whole application, or by function or service. The empty name is the whole application too.
Amounts = Amount | Mapping[str, Amount] | None


def function_tables(
    tape: Tape, origins: dict[str, Origin], cpu_share: Amounts, cpu_use: Amounts
) -> dict[str, dict[str, Any]]:
    """Each function's table but for its steps. What is said of fewer functions outranks the rest."""
    given = []
    for option, amounts in (("cpu-share", cpu_share), ("cpu-use", cpu_use)):
        for name, amount in (
            {} if amounts is None else amounts if isinstance(amounts, Mapping) else {"": amounts}
        ).items():
            with inside(f"--{option}"):
                given.append((_members(name, origins), option, name, amount))
    shares: dict[str, float] = {}
    for members, option, name, amount in sorted(given, key=lambda item: len(item[0])):
        with inside(f"--{option} {name}".strip()):
            share = _share(amount) if option == "cpu-share" else _share_used(amount, members, tape, shares)
        shares = dict.fromkeys(members, share) | shares
    return {
        name: {"cpu_share": shares.get(name, 1 if origin.is_named else ASSUMED)}
        | ({"service": origin.service} if origin.is_named and origin.service not in ("", name) else {})
        for name, origin in origins.items()
    }


def _members(name: str, origins: dict[str, Origin]) -> list[str]:
    if members := [
        function for function, origin in origins.items() if name in ("", function, origin.service)
    ]:
        return members
    raise unknown("function or service", name, [*origins, *(origin.service for origin in origins.values())])


def _share(amount: Amount) -> float:
    number, unit = split_unit(amount)
    if unit not in ("", "%") or (share := number / 100 if unit else number) > 1:
        raise InputError(f"{amount!r} is not a share from 0 to 1, such as 0.2 or 20%")
    return share


def _share_used(amount: Amount, members: list[str], tape: Tape, known: dict[str, float]) -> float:
    """From the cores that were busy while the traces were taken, or from the CPU time of one request."""
    number, unit = split_unit(amount)
    if unit not in ("", "core", "cores"):
        used_ns = float(nanoseconds(amount) * len(tape.entry))
    elif tape.arrival_ns[-1]:
        used_ns = number * tape.period_ns
    else:
        raise InputError("the traces give no rate; give the CPU time of one request, such as 300us")
    own_ns = {name: tape.functions[name].own_ns * tape.functions[name].bodies for name in members}
    known_ns = sum(known[name] * own_ns[name] for name in members if name in known)
    open_ns = sum(own_ns[name] for name in members if name not in known)
    if not known_ns <= used_ns <= known_ns + open_ns:
        least, most = (format_ns(time_ns / len(tape.entry)) for time_ns in (known_ns, known_ns + open_ns))
        raise InputError(
            f"{amount!r} is {format_ns(used_ns / len(tape.entry))} for each recorded request, but the traces "
            f"allow from {least} to {most}; if they were sampled, give the CPU time of one request"
        )
    return float(f"{(used_ns - known_ns) / open_ns:.4g}") if open_ns else 1.0
