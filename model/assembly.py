"""Flattens a function's steps into the instructions that `program.pxd` describes."""

from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import count

from tailtwin.model.application import Step
from tailtwin.model.distributions import Distribution, constant, counts, cumulative_shares, times

Code = IntEnum("Code", "WORK WAIT CALL AWAIT BRANCH JOIN CHANCE JUMP END PICK PLAY", start=0)
_ONCE = constant(1)


@dataclass(slots=True)
class Instruction:
    code: Code
    salt: int = 0
    jump: int = 0
    subject: int = 0
    count: int = 0
    chance: float = 1
    amount: Distribution = _ONCE
    share: float = 1  # of the amount
    detach: bool = False
    gateway: bool = False
    together: bool = False


# Of a function whose calls are on a tape. PLAY takes their steps one by one, and says where to go on.
TAPE_PROGRAM = [Instruction(code) for code in (Code.PICK, Code.AWAIT, Code.PLAY, Code.AWAIT, Code.END)]


class Assembler:
    """A step's salt is its ordinal in its function, so its draws do not depend on which other steps ran."""

    def __init__(self, function_index: dict[str, int]) -> None:
        self._function_index = function_index
        self.join_index: dict[str, int] = {}
        self._salts = count()
        self.cpu_share = 1.0  # of the function at hand

    def program(self, steps: list[Step]) -> list[Instruction]:
        outer, self._salts = self._salts, count()
        instructions = [*self._sequence(steps), Instruction(Code.END)]
        self._salts = outer
        return instructions

    def _sequence(self, steps: list[Step]) -> list[Instruction]:
        instructions = []
        for step in steps:
            instructions += self._started(step)
            if step.work is None and step.choice is None and not step.detach:
                instructions.append(Instruction(Code.AWAIT))
        return instructions

    def _started(self, step: Step) -> list[Instruction]:
        """What sets a step going, short of waiting for it to end."""
        chance_salt, salt = next(self._salts), next(self._salts)
        instructions = self._unconditional(step, salt)
        if step.chance == 1:
            return instructions
        return _skipping(Instruction(Code.CHANCE, chance_salt, chance=step.chance), instructions)

    def _unconditional(self, step: Step, salt: int) -> list[Instruction]:
        if step.work is not None:
            work = Instruction(Code.WORK, salt, amount=times(step.work), share=self.cpu_share)
            if self.cpu_share == 1:
                return [work]
            return [work, replace(work, code=Code.WAIT, share=1 - self.cpu_share), Instruction(Code.AWAIT)]
        if step.wait is not None:
            return [Instruction(Code.WAIT, salt, amount=times(step.wait))]
        if step.call is not None:
            callee = self._function_index[step.call]
            return [Instruction(Code.CALL, salt, subject=callee, detach=step.detach, gateway=step.gateway)]
        if step.repeat is not None:
            branch = Instruction(Code.BRANCH, salt, amount=counts(step.repeat), together=step.together)
            return _skipping(branch, self.program(step.steps))
        if step.join is not None:
            number = self.join_index.setdefault(step.join, len(self.join_index))
            return _skipping(
                Instruction(Code.JOIN, subject=number, count=step.count or 1), self.program(step.steps)
            )
        if step.choice is not None:
            return self._choice([option.weight for option in step.choice], step.bodies, salt)
        return [instruction for branch in step.bodies for instruction in self._parallel_branch(branch)]

    def _parallel_branch(self, steps: list[Step]) -> list[Instruction]:
        if len(steps) == 1 and steps[0].call is not None:
            return self._started(steps[0])  # A call runs elsewhere, so it needs no strand of its own.
        return _skipping(Instruction(Code.BRANCH, next(self._salts)), self.program(steps))

    def _choice(self, weights: list[float], bodies: list[list[Step]], salt: int) -> list[Instruction]:
        instructions: list[Instruction] = []
        exits = []
        for share, body in zip(cumulative_shares(weights), bodies, strict=True):
            # One salt is one draw, which every option holds against its running share.
            option = [*self._sequence(body), Instruction(Code.JUMP)]
            instructions += _skipping(Instruction(Code.CHANCE, salt, chance=share), option)
            exits.append(len(instructions) - 1)
        for position in exits:
            instructions[position].jump = len(instructions) - position
        return instructions


def _skipping(head: Instruction, body: list[Instruction]) -> list[Instruction]:
    head.jump = len(body) + 1
    return [head, *body]
