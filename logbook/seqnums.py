"""Sequence numbers: from the highest bits down, a term, a physical log, and a position in that log.

They fit a signed 64-bit integer, and terms count from 1, so none is 0. A *position* is a sequence number
used as a bound: a reader at that position has seen everything below it in its LogBook's log.
"""

POSITION_BITS = 40
LOG_BITS = 5
MAX_LOGS = 1 << LOG_BITS
MAX_LENGTH = (1 << POSITION_BITS) - 1
END = 2**63 - 1


def first_seqnum(term: int, log: int = 0) -> int:
    return (term << LOG_BITS | log) << POSITION_BITS


def term_of(seqnum: int) -> int:
    return seqnum >> POSITION_BITS + LOG_BITS


def log_of(seqnum: int) -> int:
    return seqnum >> POSITION_BITS & MAX_LOGS - 1
