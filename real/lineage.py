"""The policies that have been swapped in, for the processes that start later."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tailtwin.model.errors import InputError, PolicyError
from tailtwin.real.keeper import KEPT_POLICIES

Ask = Callable[..., Awaitable[Any]]


class Lineage:
    """A late process gets the earlier policies too, so that a roll-back takes it where the others go."""

    def __init__(self) -> None:
        self._installed: defaultdict[str, deque[Any]] = defaultdict(lambda: deque(maxlen=KEPT_POLICIES))
        self._prepared: dict[str, Any] = {}
        self._turn = asyncio.Lock()

    async def step(self, ask_all: Ask, method: str, kind: str, *policy: Any) -> Any:
        """Have every keeper `prepare`, `install` or `roll_back`, and return their answers."""
        async with self._turn:
            answers = await ask_all("ask_keeper", method, kind, *policy)
            if method == "prepare":
                self._prepared[kind] = policy
            elif method == "install":
                self._installed[kind].append(self._prepared.pop(kind))
            elif self._installed[kind]:
                self._installed[kind].pop()
            return answers

    async def hand_over(self, ask: Ask) -> None:
        """The caller must count the process among the others before it awaits anything else."""

        async def install(kind: str, policy: Any) -> None:
            await ask("ask_keeper", "prepare", kind, *policy)
            await ask("ask_keeper", "install", kind)

        async with self._turn:
            for kind, installed in self._installed.items():
                for earlier in list(installed)[:-1]:
                    with suppress(InputError, PolicyError):  # A file that it reads may have gone since.
                        await install(kind, earlier)
                if installed:
                    await install(kind, installed[-1])
            for kind, policy in self._prepared.items():
                with suppress(InputError, PolicyError):  # That swap may have been given up long ago.
                    await ask("ask_keeper", "prepare", kind, *policy)
