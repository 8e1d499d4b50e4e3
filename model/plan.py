"""An application and its mix in compiled form, for either world to walk."""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.bodies import Bodies, OwnBodies
from cython.cimports.tailtwin.model.draws import FIRST_STEP
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.program import OP_BRANCH, FunctionPlan, KindPlan, Op
from cython.cimports.tailtwin.model.sampler import Sampler, fill_sampler

from tailtwin.model.assembly import TAPE_PROGRAM, Assembler, Instruction
from tailtwin.model.deployment import Deployment
from tailtwin.model.distributions import constant, mixture, sizes


class Plan:
    mix: Sampler
    bodies: Bodies

    def __init__(self, deployment: Deployment, live: bool = False) -> None:
        functions = deployment.scenario.functions
        self.function_names = tuple(functions)
        self.kind_names = tuple(deployment.mix)
        self.arena = arena = Arena()
        function_index = {name: index for index, name in enumerate(functions)}
        assembler = Assembler(function_index)
        self.tape: Any = deployment.tape
        if self.tape is not None:
            self._open_tape(deployment, function_index)

        size_bytes = len(functions) * cython.sizeof(FunctionPlan)
        self.functions = cython.cast(cython.pointer[FunctionPlan], arena.take(size_bytes))
        planned = self.functions
        scripted = deployment.log_users | {name for name in functions if live and functions[name].handler}
        for name, function in functions.items():
            if name in deployment.taped:
                planned.ops = self._store_taped(name, deployment)
            elif function.steps is not None and name not in scripted:
                assembler.cpu_share = function.work_share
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
            factor = 1 if op.code == OP_BRANCH else scale * instruction.share
            fill_sampler(op.amount, self.arena, instruction.amount, factor)
            op += 1
        return ops

    def _open_tape(self, deployment: Any, function_index: dict[str, int]) -> int:
        tape, bodies = self.tape, self.bodies
        self.arrays: list[Any] = []
        counts = [function.bodies for function in tape.functions.values()]
        self.first_bodies = dict(zip(tape.functions, accumulate(counts, initial=0), strict=False))
        bodies.steps = cython.cast(cython.pointer[int64_t], self._held(tape.steps))
        bodies.first_step = cython.cast(cython.p_int, self._held(tape.first_step))
        bodies.pool = cython.cast(cython.p_int, self._held(tape.pool))
        bodies.first_body = cython.cast(cython.p_int, self._held(tape.first_body))
        bodies.function = cython.cast(cython.p_int, self._held(tape.numbers_by_pool(function_index)))
        bodies.replays = deployment.scenario.load.arrivals == "replayed"
        if bodies.replays:
            kinds = tape.numbers_by_pool({name: index for index, name in enumerate(self.kind_names)})
            bodies.kind = cython.cast(cython.p_int, self._held(kinds[tape.pool[tape.entry]]))
            bodies.entry = cython.cast(cython.p_int, self._held(tape.entry))
            bodies.request_count = len(tape.entry)
        return 0

    def _store_taped(self, name: str, deployment: Any) -> Op:
        function, recorded = deployment.scenario.functions[name], deployment.taped[name]
        own = cython.cast(cython.pointer[OwnBodies], self.arena.take(cython.sizeof(OwnBodies)))
        own.every, own.scale, own.cpu_share = self.bodies, function.scale, function.work_share
        own.first, own.count, own.entries = self.first_bodies[name], recorded.bodies, recorded.entries
        ops = self._store(TAPE_PROGRAM, 1)
        for index in range(len(TAPE_PROGRAM)):
            ops[index].bodies = own
        return ops

    def _held(self, array: Any) -> Any:
        self.arrays.append(array)
        return cython.cast(cython.p_void, cython.cast(cython.size_t, array.ctypes.data))
