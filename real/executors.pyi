from typing import Any

from tailtwin.model.deployment import Deployment
from tailtwin.policies.scheduler import Scheduler
from tailtwin.real.engine import Engine
from tailtwin.real.gateway import Gateway
from tailtwin.real.handlers import HandlerWorker
from tailtwin.real.hub import Hub
from tailtwin.real.shared_table import SharedTable

class CoreGateway(Gateway):
    def __init__(self, hub: Hub, deployment: Deployment, max_backlog: int, table: SharedTable) -> None: ...

class CoreEngine(Engine):
    scheduler: Scheduler
    def __init__(
        self, hub: Hub, deployment: Deployment, listener: Any, max_queue: int, table: SharedTable, core: int
    ) -> None: ...

class Executor:
    def __init__(self, engine: CoreEngine, worker: HandlerWorker) -> None: ...
    def open(self) -> None: ...
