"""How the threads that hold the hub's lock are run."""

import os
import traceback
from collections.abc import Callable

from tailtwin.real.processes import name_thread


def run_or_exit(serve: Callable[[], object], name: str, cpus: list[int]) -> None:
    try:
        os.sched_setaffinity(0, cpus)
        name_thread(name)
        serve()
    except BaseException:
        traceback.print_exc()
        os._exit(os.EX_SOFTWARE)  # Its peers would hang, and it may hold the lock.
