from tailtwin.policies.balancer import Balancer


class RandomNode(Balancer):
    """Any node with equal chance, which is what a balancer does unless it says otherwise."""
