"""For users' own tests: `check_policy(MyPolicy)` fails with the smallest scenario that shows a fault."""

from tailtwin.explore.checking import PolicyFailure, check_policy

__all__ = ["PolicyFailure", "check_policy"]
