"""What Python's `os` lacks for looking after processes."""

from libc.errno cimport errno
from libc.signal cimport SIGKILL
from libc.stdint cimport int32_t, uint32_t, uint64_t
from posix.types cimport clockid_t, pid_t

import os
import time

cdef extern from "<sys/prctl.h>":
    const int PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_TIMERSLACK
    int prctl(int option, ...)

cdef extern from "<malloc.h>":
    const int M_MMAP_THRESHOLD, M_TRIM_THRESHOLD
    int mallopt(int parameter, int value)

cdef extern from "<time.h>":
    int clock_getcpuclockid(pid_t pid, clockid_t* clock)

cdef extern from "<sys/syscall.h>":
    const long SYS_sched_setattr

cdef extern from "<unistd.h>":
    long syscall(long number, ...)


cdef struct Scheduling:  # the kernel's `sched_attr`
    uint32_t size_bytes
    uint32_t policy
    uint64_t flags
    int32_t nice
    uint32_t priority
    uint64_t slice_ns
    uint64_t deadline_ns
    uint64_t period_ns


def die_with_parent(int parent_pid):
    """Have the kernel kill this process when the thread that started it ends, however that ends."""
    if prctl(PR_SET_PDEATHSIG, <unsigned long>SIGKILL):
        raise OSError(errno, os.strerror(errno))
    if os.getppid() != parent_pid:
        os._exit(1)


def name_thread(str name):
    """As `ps` and `top` show it. The kernel keeps 15 bytes."""
    cdef bytes encoded = name.encode(errors="replace")
    prctl(PR_SET_NAME, <char*>encoded)


def sharpen_timers():
    """By default the kernel lets this thread's sleeps run 50 us over."""
    prctl(PR_SET_TIMERSLACK, <unsigned long>1)


def reuse_large_blocks():
    """A large payload takes twice as long if its buffers go back to the kernel, as they do by default."""
    mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it may be
    mallopt(M_TRIM_THRESHOLD, 64 << 20)


def shorten_slice():
    """From Linux 6.12, this thread then preempts others as it wakes. Its share of a core stays the same."""
    cdef Scheduling wanted = Scheduling(
        sizeof(Scheduling), os.sched_getscheduler(0), 0, os.nice(0), 0, 100_000, 0, 0
    )
    syscall(SYS_sched_setattr, 0, &wanted, 0)


def cpu_time_ns(int pid):
    """Of all the threads of a process; 0 if it is gone."""
    cdef clockid_t clock
    try:
        return 0 if clock_getcpuclockid(pid, &clock) else time.clock_gettime_ns(clock)
    except OSError:
        return 0
