from tailtwin.policies.concurrency import Concurrency


class Unlimited(Concurrency):
    """Every call runs as soon as it has a worker, and a pool grows to its maximum when calls wait."""
