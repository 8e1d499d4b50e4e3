"""An application and its mix in compiled form, for either world to walk."""

from __future__ import annotations

import cython
from cython.cimports.tailtwin.model.draws import FIRST_STEP
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.program import OP_BRANCH, FunctionPlan, KindPlan, Op
from cython.cimports.tailtwin.model.sampler import Sampler, fill_sampler

from tailtwin.model.assembly import Assembler, Instruction
from tailtwin.model.deployment import Deployment
from tailtwin.model.distributions import constant, mixture, sizes


class Plan:
    mix: Sampler

    def __init__(self, deployment: Deployment) -> None:
        functions = deployment.scenario.functions
        self.function_names = tuple(functions)
        self.kind_names = tuple(deployment.mix)
        self.arena = arena = Arena()
        function_index = {name: index for index, name in enumerate(functions)}
        assembler = Assembler(function_index)

        size_bytes = len(functions) * cython.sizeof(FunctionPlan)
        self.functions = cython.cast(cython.pointer[FunctionPlan], arena.take(size_bytes))
        planned = self.functions
        for function in functions.values():
            if function.steps is not None:
                planned.ops = self._store(assembler.program(function.steps), function.scale)
            planned.error_rate = function.error_rate
            fill_sampler(planned.input_bytes, arena, sizes(function.input_size), 1)
            fill_sampler(planned.output_bytes, arena, sizes(function.output_size), 1)
            planned += 1

        self.join_count = len(assembler.join_index)

        self.kinds = cython.cast(
            cython.pointer[KindPlan], arena.take(len(self.kind_names) * cython.sizeof(KindPlan))
        )
        kind = self.kinds
        for calls in map(deployment.calls_of, self.kind_names):
            kind.count = len(calls)
            kind.functions = cython.cast(
                cython.pointer[cython.int], arena.take(kind.count * cython.sizeof(cython.int))
            )
            for position in range(kind.count):
                kind.functions[position] = function_index[calls[position]]
            kind += 1
        indices = list(map(constant, range(len(self.kind_names))))
        fill_sampler(
            self.mix, arena, mixture(list(deployment.mix.values()), indices) if indices[1:] else indices[0], 1
        )

    def _store(self, instructions: list[Instruction], scale: float) -> Op:
        ops = cython.cast(cython.pointer[Op], self.arena.take(len(instructions) * cython.sizeof(Op)))
        op = ops
        for instruction in instructions:
            op.code = instruction.code
            op.salt = FIRST_STEP + instruction.salt
            op.jump = instruction.jump
            op.subject = instruction.subject
            op.count = instruction.count
            op.chance = instruction.chance
            op.detach = instruction.detach
            op.gateway = instruction.gateway
            op.together = instruction.together
            fill_sampler(op.amount, self.arena, instruction.amount, 1 if op.code == OP_BRANCH else scale)
            op += 1
        return ops
