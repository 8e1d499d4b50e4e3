"""What each span is to its parent: part of it, a call that it waits for, or one that it does not."""

from dataclasses import dataclass

import numpy as np

from tailtwin.traces.findings import Repair, Repairs
from tailtwin.traces.linking import TOP, Forest
from tailtwin.traces.spans import BLANK, Column, Flags, Kind, SpanTable

_KIND_OF_ENDING = {"client": Kind.CLIENT, "server": Kind.SERVER}


@dataclass(frozen=True)
class Roles:
    """By row of the forest."""

    is_entry: Flags  # a call of a function begins here
    is_client: Flags  # its thread is waiting for another process
    is_detached: Flags  # an entry that its caller does not wait for
    offset_ns: Column  # from its parent's start, with clock skew taken out


def assign_roles(forest: Forest, repairs: Repairs) -> Roles:
    spans = forest.spans
    is_top = forest.parent == TOP
    parent = np.where(is_top, np.arange(len(spans)), forest.parent)
    kind = _kinds(spans, repairs)
    is_client = (kind == Kind.CLIENT) | (kind == Kind.PRODUCER)
    is_remote = (spans.service != spans.service[parent]) | (kind == Kind.SERVER) | (kind == Kind.CONSUMER)

    offset_ns = spans.start_ns - spans.start_ns[parent]
    slack_ns = spans.duration_ns[parent] - spans.duration_ns
    overrun_ns = np.maximum(offset_ns, 0) - slack_ns
    # Across a hop only the durations can be trusted: the two clocks may be further apart than it is long.
    outside_ns = np.where(is_remote & (kind[parent] == Kind.CLIENT), -slack_ns, overrun_ns)
    is_outside = (outside_ns > 0) & (2 * outside_ns >= spans.duration_ns)
    is_marked = spans.follows | (kind == Kind.CONSUMER) | (is_remote & (kind[parent] == Kind.PRODUCER))
    is_async = (is_marked | is_outside) & ~is_top
    is_early = ~is_async & (offset_ns < 0)
    repairs[Repair.UNMARKED_ASYNC] += int((is_async & ~is_marked).sum())
    repairs[Repair.STARTS_BEFORE_PARENT] += int(is_early.sum())
    repairs[Repair.ENDS_AFTER_PARENT] += int((~is_async & ~is_early & (overrun_ns > 0)).sum())
    repairs[Repair.NO_SERVICE] += int((spans.service == BLANK).sum())

    # A client span that only carries a call hands its being asynchronous on to that call.
    children = np.bincount(parent[~is_top], minlength=len(spans))
    remote_children = np.bincount(parent[~is_top & is_remote], minlength=len(spans))
    is_carrier = is_async & is_client & ~is_remote & (children > 0) & (children == remote_children)
    is_detached = (is_async & ~is_carrier) | is_carrier[parent]
    return Roles(
        is_entry=is_top | is_remote | is_detached,
        is_client=is_client & ~is_carrier,
        is_detached=is_detached,
        offset_ns=np.maximum(np.where(is_remote & ~is_async, np.minimum(offset_ns, slack_ns), offset_ns), 0),
    )


def _kinds(spans: SpanTable, repairs: Repairs) -> Column:
    """Where no kind was recorded, an operation named like `get_user_client` gives one."""
    by_name = np.zeros(len(spans.texts), np.int64)
    for code in np.unique(spans.operation).tolist():
        _, underscore, ending = spans.texts[code].rpartition("_")
        by_name[code] = _KIND_OF_ENDING.get(ending, Kind.NONE) if underscore else Kind.NONE
    kind = np.where(spans.kind == Kind.NONE, by_name[spans.operation], spans.kind)
    repairs[Repair.KIND_FROM_NAME] += int((kind != spans.kind).sum())
    return kind
