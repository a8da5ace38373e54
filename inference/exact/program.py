"""A contraction made ready to run many times: constant parts folded, the rest a list of small steps."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import numpy as np

from causalzoo.inference.exact.factors import Coupled, Factor, Label, couple, log_floor
from causalzoo.inference.exact.kernels import NUMPY, ROWS, Backend, log_product, log_sum, product
from causalzoo.inference.exact.network import Network
from causalzoo.inference.exact.ordering import Tree
from causalzoo.inference.exact.ragged import Scope
from causalzoo.inference.exact.scaling import LOWEST, WIDEST, Arithmetic, RangeExceeded, Scale, logarithm
from causalzoo.inference.rows import cell_numbers
from causalzoo.scm.tabulation import MOST_CELLS

Codes = Any  # by slot: ints for one row, or a `Block` of rows


@dataclass(slots=True)
class _Operand:
    """Either an `array`, whose labels may include slots, or the `register` that a step fills."""

    labels: tuple[Label, ...]
    floor: float
    array: Any = None
    register: int = -1
    scope: Scope = ()


class Program:
    """`rows` is how many rows it expects to serve; unless `batched` they come one call at a time.

    A slot with blanks has two labels. Its own runs over its states, and is summed. A folded table that has
    been summed so is left with the other, its `_code`, which is indexed and has one more value for a blank.
    """

    def __init__(
        self,
        network: Network,
        factors: Sequence[Factor | Coupled],
        tree: Tree,
        rows: int,
        batched: bool,
        backend: Backend = NUMPY,
        arithmetic: Arithmetic = "down",
    ) -> None:
        self._rows, self._batched, self._backend, self._in_logs = rows, batched, backend, arithmetic == "logs"
        self._code = {label: label + len(network.sizes) for label in network.blanks}
        self._sizes = {**dict(enumerate(network.sizes)), ROWS: min(rows, 256)}
        self._sizes |= {code: network.sizes[label] + 1 for label, code in self._code.items()}
        self._ragged = network.blanks if tree.ragged else set()
        self._column = {slot: slot for slot in network.slots if tree.ragged or slot not in network.blanks}
        self._column |= {code: label for label, code in self._code.items()}
        self._product = log_product if self._in_logs else product
        self._sum = partial(log_sum, library=backend.library) if self._in_logs else backend.library.sum
        self._steps: list[Callable[[list[Any], Codes], Any]] = []
        self._scale, self.nbytes = Scale(arithmetic), 0
        operands: list[Any] = list(factors)

        def take(number: int) -> _Operand:
            found, operands[number] = operands[number], None
            return found if isinstance(found, _Operand) else self._leaf(found)

        for number, (left, right, labels) in enumerate(tree.merges):
            other = None if right is None else take(right)
            operands.append(self._merge(take(left), other, labels, number in tree.folded))
        result = self._loaded(take(-1) if operands else self._one, ())
        wanted = [ROWS] * (ROWS in result.labels) + network.outputs
        self._order = [result.labels.index(label) for label in wanted]
        self._cells = self._count(network.outputs)

    def run(self, codes: Codes) -> tuple[Any, Scale]:
        """The result as (rows, cells), or (1, cells) if rows agree, and the factor taken out."""
        scale = Scale(self._scale.arithmetic, self._scale.log, self._scale.rounded)
        registers: list[Any] = [scale]
        for step in self._steps:
            registers.append(step(registers, codes))
        result = self._backend.permute(registers[-1], self._order).reshape(-1, self._cells)
        if self._in_logs:
            library = self._backend.library
            scale.log = library.clip(library.amax(result, 1), -1e300, None)
            result = library.exp(result - scale.log[:, None])
        return result, scale

    @property
    def _one(self) -> _Operand:
        return self._leaf(Factor(np.ones(()), ()))

    def _split(self, labels: Sequence[Label]) -> tuple[list[Label], list[Label]]:
        slots = [label for label in labels if label in self._column]
        return slots, [label for label in labels if label not in self._column]

    def _count(self, labels: Sequence[Label]) -> int:
        return math.prod(map(self._sizes.__getitem__, labels))

    def _scope(self, operand: _Operand | Coupled) -> Scope:
        return getattr(operand, "scope", ()) or tuple(self._ragged.intersection(operand.labels))

    def _emit(
        self,
        step: Callable[[list[Any], Codes], Any],
        labels: Sequence[Label],
        floor: float,
        scope: Scope = (),
    ) -> _Operand:
        self._steps.append(step)
        return _Operand(tuple(labels), floor, None, len(self._steps), scope)

    def _leaf(self, factor: Factor | Coupled) -> _Operand:
        if isinstance(factor, Coupled):
            slots, _ = self._split(factor.labels)
            cells, plain = self._count(factor.labels), [one for one in slots if one not in self._ragged]
            if slots and cells > 2048 and (cells > MOST_CELLS or self._count(plain) > 4 * self._rows):
                return self._coupled_by_row(factor)
            factor = factor.joined()
        if self._in_logs:
            logs = logarithm(factor.array) if factor.logs is None else factor.logs
            return _Operand(factor.labels, 0, self._backend.place(logs))
        floor = log_floor(factor)
        if floor < LOWEST:
            raise RangeExceeded
        return _Operand(factor.labels, floor, self._backend.place(factor.array))

    def _coupled_by_row(self, factor: Coupled) -> _Operand:
        """Slice each copy's table by the evidence, and only then join them."""
        (slots, free), scope = self._split(factor.labels), self._scope(factor)
        rows, cells = [ROWS] * self._batched, self._count(free)

        def cut(copy: Factor, codes: Codes) -> Factor:
            if not (own := [label for label in copy.labels[:-1] if label in slots]):
                return copy
            rest = [label for label in copy.labels if label not in own]
            array = copy.array.transpose([copy.labels.index(label) for label in (*own, *rest)])
            return Factor(array[itemgetter(*own)(codes)], (*rows, *rest))

        def step(registers: list[Any], codes: Codes) -> Any:
            if scope:
                entries = codes.within(scope, cells)
                codes = {slot: entries.shifted(codes[slot], {slot: 1}) for slot in slots}
            joint = couple([cut(copy, codes) for copy in factor.copies], factor.coupling)
            own = [label for label in joint.labels if label in slots or label == ROWS]
            index = tuple(np.arange(len(codes[slots[0]])) if x == ROWS else codes[x] for x in own)
            array = joint.array.transpose([joint.labels.index(label) for label in (*own, *free)])[index]
            array = np.ascontiguousarray(np.moveaxis(array, 0, -1)) if rows else array
            return self._backend.place(logarithm(array) if self._in_logs else array)

        return self._in_range(self._emit(step, (*free, *rows), -math.inf, scope))

    def _loaded(self, operand: _Operand, scope: Scope) -> _Operand:
        """The operand in a register, looked up by its slots for each entry of `scope`."""
        if operand.array is None:
            as_it_is = operand.scope == scope or ROWS not in operand.labels
            return operand if as_it_is else self._spread(operand, scope)
        backend, array = self._backend, operand.array
        slots, free = self._split(operand.labels)
        self.nbytes += 8 * self._count(operand.labels)
        if not slots:
            return self._emit(lambda registers, codes: array, free, operand.floor)
        if not self._batched:
            table = backend.permute(array, [operand.labels.index(label) for label in (*slots, *free)])
            pick = itemgetter(*slots)
            return self._emit(lambda registers, codes: table[pick(codes)], free, operand.floor)
        table = backend.permute(array, [operand.labels.index(label) for label in (*free, *slots)])
        table = table.reshape(-1).reshape(*table.shape[: len(free)], -1)
        columns, sizes = [self._column[slot] for slot in slots], [self._sizes[slot] for slot in slots]
        strides = {slot: math.prod(sizes[place + 1 :]) for place, slot in enumerate(slots)}
        # A table has the blank first, whose code is -1.
        shift, cells = sum([strides[slot] for slot in slots if slot != self._column[slot]]), self._count(free)

        def look_up(registers: list[Any], block: Codes) -> Any:
            index = cell_numbers([block[column] for column in columns], sizes, block.rows)
            index = (index + shift).astype(np.intp, copy=False)
            if scope:
                index = block.within(scope, cells).shifted(index, strides)
            return backend.columns(table, backend.place(index))

        return self._emit(look_up, (*free, ROWS), operand.floor, scope)

    def _spread(self, operand: _Operand, scope: Scope) -> _Operand:
        cells = self._count(operand.labels[:-1])

        def spread(registers: list[Any], block: Codes) -> Any:
            array, registers[operand.register] = registers[operand.register], None
            places = block.within(scope, cells).places_in(operand.scope)
            return self._backend.columns(array, self._backend.place(places))

        return self._emit(spread, operand.labels, operand.floor, scope)

    def _summed(self, operand: _Operand, last: int) -> _Operand:
        """The operand summed over the `last` slots of its scope."""

        def total(registers: list[Any], block: Codes) -> Any:
            array, registers[operand.register] = registers[operand.register], None
            return block.within(operand.scope).summed(array, last, self._sum, self._backend)

        return self._emit(total, operand.labels, operand.floor, operand.scope[:-last])

    def _merge(
        self, left: _Operand, right: _Operand | None, kept: frozenset[Label], folded: bool
    ) -> _Operand:
        pair = [left] if right is None else [left, right]
        ended = sorted({x for one in pair for x in one.labels + one.scope if x in self._code} - kept)
        if folded and self._fit_a_table(pair):
            return reduce(self._coded, ended, self._fold(left, right, kept.union(ended)))
        if self._ragged:
            held = {label for one in pair for label in self._scope(one)}
            result = self._multiply(left, right, kept, (*sorted(held & kept), *ended))
            return self._in_range(self._summed(result, len(ended)) if ended else result)
        for label in ended:
            # A constant is left as it is, since a product with it is one of matrices.
            holder = min((one for one in pair if label in one.labels), key=self._masking_cost)
            if right is None and label == ended[-1]:
                pair.append(self._mask(label))
            else:
                pair[holder is not pair[0]] = self._multiply(
                    holder, self._mask(label), frozenset(holder.labels)
                )
        return self._in_range(self._multiply(pair[0], pair[1] if pair[1:] else None, kept))

    def _coded(self, table: _Operand, label: Label) -> _Operand:
        """A table summed over `label` for the code of a blank, and as it is for the other codes."""
        axis = table.labels.index(label)
        total = self._sum(table.array, axis)[(*[slice(None)] * axis, None)]
        labels = (*table.labels[:axis], self._code[label], *table.labels[axis + 1 :])
        return _Operand(labels, table.floor, self._backend.library.concatenate([total, table.array], axis))

    def _masking_cost(self, operand: _Operand) -> tuple[bool, int]:
        slots, free = self._split(operand.labels)
        return not slots and ROWS not in free, self._count([label for label in free if label != ROWS])

    def _mask(self, label: Label) -> _Operand:
        """The states that each row allows."""
        states = np.arange(self._sizes[label], dtype=np.min_scalar_type(-self._sizes[label]))[:, None]

        def mask(registers: list[Any], block: Codes) -> Any:
            allowed = ((block[label] == states) | (block[label] < 0)).astype(float)
            return self._backend.place(logarithm(allowed) if self._in_logs else allowed)

        return self._emit(mask, (label, ROWS), 0)

    def _fit_a_table(self, operands: Sequence[_Operand]) -> bool:
        """Whether their product can be worked out ahead. One with slots cannot be rescaled as a whole."""
        if any(one.array is None for one in operands):
            return False
        if sum(one.floor for one in operands) >= LOWEST:
            return True
        for one in operands:  # a floor is only a bound, and mostly far too low
            one.floor = log_floor(Factor(one.array, one.labels))
        labels = [label for one in operands for label in one.labels]
        constant = self._column.keys().isdisjoint(labels) and self._code.keys().isdisjoint(labels)
        return constant or sum(one.floor for one in operands) >= LOWEST

    def _fold(self, left: _Operand, right: _Operand | None, kept: Collection[Label]) -> _Operand:
        labels = left.labels + (right.labels if right else ())
        kept = {x for x in labels if x in kept or (x in self._column and x not in self._ragged)}
        if right is None and len(kept) == len(labels):
            return left
        right = right or self._one
        kernel, result = self._product(left.labels, right.labels, kept, self._sizes, self._backend)
        return self._in_range(_Operand(result, left.floor + right.floor, kernel(left.array, right.array)))

    def _multiply(
        self, left: _Operand, right: _Operand | None, kept: frozenset[Label], scope: Scope = ()
    ) -> _Operand:
        left, kept = self._loaded(left, scope), kept | {ROWS}
        if right is None and kept.issuperset(left.labels):
            return left
        right = self._loaded(right or self._one, scope)
        kernel, result = self._product(left.labels, right.labels, kept, self._sizes, self._backend)
        first, second, cells = left.register, right.register, self._count(result[:-1])

        def multiply(registers: list[Any], codes: Codes) -> Any:
            if scope:
                codes.within(scope, cells)
            a, b = registers[first], registers[second]
            registers[first] = registers[second] = None
            return kernel(a, b)

        return self._emit(multiply, result, left.floor + right.floor, scope)

    def _in_range(self, operand: _Operand) -> _Operand:
        if operand.floor >= LOWEST or self._in_logs:
            return operand
        axes = tuple(axis for axis, label in enumerate(operand.labels) if label != ROWS)
        backend, source, scope = self._backend, operand.register, operand.scope
        if operand.array is not None:
            return _Operand(operand.labels, WIDEST, self._scale.rescaled(operand.array, axes, backend, None))

        def rescale(registers: list[Any], codes: Codes) -> Any:
            array, registers[source] = registers[source], None
            return registers[0].rescaled(array, axes, backend, codes.within(scope) if scope else None)

        return self._emit(rescale, operand.labels, WIDEST, scope)
