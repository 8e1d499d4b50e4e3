"""Compiled loops that time the operating system, with no interpreter in the way."""

from libc.stdint cimport int64_t
from posix.unistd cimport read, write

from tailtwin.real.linux cimport monotonic_ns

import os
from array import array

cdef enum:
    MESSAGE_BYTES = 1024


def pipe_round_trips_ns(int count, int cpu):
    """Of a message of 1 KB, there and back over two pipes, between two processes on one core."""
    cdef char message[MESSAGE_BYTES]
    cdef int _, from_peer, to_us, from_us, to_peer
    cdef int64_t began_ns
    samples_ns, cpus = array("q"), os.sched_getaffinity(0)
    (from_peer, to_us), (from_us, to_peer) = os.pipe(), os.pipe()
    os.sched_setaffinity(0, {cpu})
    pid = os.fork()
    if not pid:
        os.close(to_peer)
        while read(from_us, message, MESSAGE_BYTES) > 0 and write(to_us, message, MESSAGE_BYTES) > 0:
            pass
        os._exit(0)
    try:
        for _ in range(count):
            began_ns = monotonic_ns()
            if write(to_peer, message, MESSAGE_BYTES) < 0 or read(from_peer, message, MESSAGE_BYTES) < 0:
                break
            samples_ns.append(monotonic_ns() - began_ns)
    finally:
        for fd in (from_peer, to_us, from_us, to_peer):
            os.close(fd)
        os.waitpid(pid, 0)
        os.sched_setaffinity(0, cpus)
    return samples_ns
