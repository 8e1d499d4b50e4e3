"""What an import had to mend or decide in the traces. Each is counted, so that none is silent."""

from collections import Counter
from enum import StrEnum, auto


class Repair(StrEnum):
    """The names are those of the JSON; docs/traces.md says what is done about each."""

    # Those that compiled code counts come first, in the order of `tree.pxd`.
    DUPLICATE_SPAN = auto()
    SHARED_SPAN_ID = auto()
    REUSED_SPAN_ID = auto()
    OWN_PARENT = auto()
    PARENT_CYCLE = auto()
    MISSING_PARENT = auto()
    NO_ROOT = auto()
    SEVERAL_ROOTS = auto()
    NO_SERVICE = auto()
    NO_START = auto()
    NO_DURATION = auto()
    END_BEFORE_START = auto()
    UNDER_A_MILLISECOND = auto()
    STARTS_BEFORE_PARENT = auto()
    ENDS_AFTER_PARENT = auto()
    UNMARKED_ASYNC = auto()
    KIND_FROM_NAME = auto()
    KIND_FROM_CHILD = auto()
    ADOPTED_CALL = auto()
    ID_IN_OPERATION = auto()

    SKIPPED_FILE = auto()
    UNKNOWN_KIND = auto()
    SHORTENED_TRACE_ID = auto()
    COMMA_IN_RPC_ID = auto()
    NAME_FROM_TWIN = auto()
    IMPLIED_CALLER = auto()
    REPEATED_FUNCTION = auto()
    THINNED_INVOCATION = auto()
    LONG_PAUSE = auto()


Repairs = Counter[Repair]
