"""What Python's `os` lacks for looking after processes."""

from libc.errno cimport errno
from libc.signal cimport SIGKILL
from posix.types cimport clockid_t, pid_t

import os
import time

cdef extern from "<sys/prctl.h>":
    const int PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_TIMERSLACK
    int prctl(int option, ...)

cdef extern from "<time.h>":
    int clock_getcpuclockid(pid_t pid, clockid_t* clock)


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


def cpu_time_ns(int pid):
    """Of all the threads of a process; 0 if it is gone."""
    cdef clockid_t clock
    try:
        return 0 if clock_getcpuclockid(pid, &clock) else time.clock_gettime_ns(clock)
    except OSError:
        return 0
