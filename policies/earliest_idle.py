from tailtwin.policies.placement import Placement


class EarliestIdle(Placement):
    """Pyrosome's scheduler: an idle core, or else the one that the learned times say will be idle first."""
