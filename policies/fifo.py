from tailtwin.policies.ordering import Ordering


class Fifo(Ordering):
    """First in, first out, which is what an ordering does unless it says otherwise."""
