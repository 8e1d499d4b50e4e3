from __future__ import annotations

import cython
from cython.cimports.tailtwin.policies.staffing import fill_staffing
from cython.cimports.tailtwin.policies.threading import Threading

from tailtwin.policies.thread_models import USUAL, sized


@cython.cclass
class Static(Threading):
    """Keeps to its class's `model`. A size that is left out is the model's usual one."""

    model = "SDB"

    def __init__(self, network: object = None, workers: object = None, response: object = None) -> None:
        fill_staffing(self.chosen, sized(self.model, network=network, workers=workers, response=response))


STATIC = {model: type(model, (Static,), {"model": model, "__module__": __name__}) for model in USUAL}
globals().update(STATIC)  # for pickle to find
