from typing import Any

from tailtwin.model.handlers import Handlers

class HandlerWorker:
    def __init__(self, handlers: Handlers, *arguments: Any) -> None: ...
    def run(self) -> None: ...
