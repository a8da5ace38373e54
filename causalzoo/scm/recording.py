"""Watch a model's torch calls, and write down those that depend on its variables or parameters.

Whatever cannot be written down lets its inputs *escape*: a call that gives Python a value, a write through
an alias, or compiled code that torch's Python layer never sees.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode

from causalzoo.scm.batching import Gathered, Recorded, Slot, batched, operation_name
from causalzoo.scm.errors import ModelError
from causalzoo.scm.expressions import ARGUMENT, Expression, Graph, Live, widened
from causalzoo.scm.isolation import replaced
from causalzoo.scm.memory import Memory, address, version
from causalzoo.scm.nesting import fingerprint, leaves, map_leaves

# Results that say nothing of a tensor's values, or only print or check them.
HARMLESS = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "nelement", "dtype", "device", "layout"),
    *("is_floating_point", "is_complex", "is_cuda", "is_sparse", "is_contiguous", "is_leaf", "grad_fn"),
    *("requires_grad", "__len__", "__hash__", "__repr__", "_version", "_is_all_true", "_is_any_true"),
    *("_cdata", "is_nested", "is_quantized", "is_meta", "is_cpu"),
}
# The shape of these results is a value in disguise,
SHAPED_BY_VALUES = {
    *("nonzero", "argwhere", "unique", "unique_consecutive", "masked_select", "bincount", "arange"),
    *("zeros", "ones", "empty", "eye", "repeat_interleave", "linspace"),
}
# and so is that of these, if what follows their first argument varies.
_SIZED = {"repeat", "tile", "expand", "reshape", "view", "narrow", "topk", "split", "chunk", "new_ones"}
# These often return their arguments as they are, which leaves nothing to write down.
_OFTEN_IDLE = {"double", "long", "to"}
_ARRANGING = {
    *("__getitem__", "reshape", "view", "squeeze", "unsqueeze", "flatten", "unbind", "T", "index_select"),
    *("select", "split"),
}
_attribute = cache(attrgetter)
_OPERATORS = {f"__i{name}__" for name in ("add", "sub", "mul", "truediv", "div", "pow", "and", "or", "xor")}


class Recorder(TorchFunctionMode):
    """Records one run. `unregistered` holds the shape of each trainable weight that Pyro was not told of."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph, self.memory = graph, Memory(graph)
        self.variables = 0  # the inputs that are no parameters
        self.unregistered: dict[int, tuple[int, ...]] = {}
        self._watching = True
        self._entries: dict[Expression, list[Expression]] = {}
        self._masked: dict[int, tuple[Any, ...]] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        def checked_hash(tensor: Tensor) -> int:
            # torch tells no mode of a hash, which is the tensor's identity and never its value.
            if self.memory.last_seen(tensor) & self.variables and tensor.numel() == 1:
                caller = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
                if caller not in ("torch", "pyro", "weakref", "_weakrefset"):
                    self._refuse_as_label(tensor, "looks it up in a dict or a set")
            return id(tensor)

        def checked(compare: Any) -> Any:
            def comparison(tensor: Tensor, other: Any) -> Any:
                result = compare(tensor, other)
                if (
                    result is NotImplemented
                    and self.memory.last_seen(tensor)
                    and not isinstance(other, np.ndarray | None)
                ):
                    self._refuse_as_label(tensor, f"compares it with {other!r}")
                return result

            vars(comparison)["unchecked"] = compare
            return comparison

        with (
            replaced(Tensor, "__hash__", checked_hash),
            replaced(Tensor, "__eq__", checked(Tensor.__eq__)),
            replaced(Tensor, "__ne__", checked(Tensor.__ne__)),
            torch.jit.optimized_execution(False),  # fused code passes by the dispatcher too
            _Compiled(self),
            self,
        ):
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._watching = self._watching, False
        try:
            with no_dispatch():
                yield
        finally:
            self._watching = before

    def hand_over(self, tensor: Tensor, name: str, variable: bool = True) -> None:
        """From here on `tensor` stands for the input `name`."""
        self.memory.track(tensor, source := self.graph.input(name, tuple(tensor.shape)))
        self.variables |= self.graph.bits([source]) * variable

    def noted(self, holder: Any) -> Any:
        """`holder` with expressions in the place of its tensors and functions."""
        closed = map_leaves(holder, Live, self._closed)
        with torch._C.DisableTorchFunction(), no_dispatch():
            return map_leaves(closed, Tensor, self.expression)

    def _closed(self, live: Live) -> Any:
        with self.paused():
            self.hand_over(argument := torch.tensor(0.5, dtype=torch.float64), ARGUMENT)
        return self.graph.closure(self.noted(live(argument)))

    def expression(self, tensor: Tensor) -> Expression:
        return self._find(tensor) or self.graph.constant(tensor)

    def _find(self, tensor: Tensor) -> Expression | None:
        if type(tensor) is torch.nn.Parameter and tensor.requires_grad:
            self.unregistered[id(tensor)] = tuple(tensor.shape)
        return self.memory.find(tensor)

    def __torch_function__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        function, keywords = getattr(function, "unchecked", function), keywords or {}
        if not self._watching or (name := operation_name(function)) in HARMLESS:
            return function(*arguments, **keywords)
        with no_dispatch():
            return self._call(function, name, arguments, keywords)

    def _call(self, function: Any, name: str, arguments: Any, keywords: dict[str, Any]) -> Any:
        if name in ("__getitem__", "__setitem__") and self._is_mask(arguments[1], arguments[0]):
            return self._by_mask(function, *arguments)
        tensors = leaves((arguments, keywords), Tensor)
        if not any(map(self._find, tensors)):
            if name == "double" and tensors[0].dtype == torch.float32:
                return widened(tensors[0])
            return self._run(function, arguments, keywords, tensors, 0)[0]
        if name == "broadcast_tensors":  # each result rests on its own operand alone
            shape = tuple(function(*arguments)[0].shape)
            return tuple(
                one if one.shape == shape else self._call(Tensor.expand, "expand", (one, shape), {})
                for one in tensors
            )
        if name in _SIZED and arguments:
            sizes, keywords = map_leaves((arguments[1:], keywords), Tensor, self._fixed)
            arguments = (arguments[0], *sizes)
        if name == "__getitem__":
            arguments = map_leaves(arguments, slice, lambda part: map_leaves(part, Tensor, self._fixed))
        if name in _OFTEN_IDLE:
            result = function(*arguments, **keywords)
            if all(any(one is tensor for tensor in tensors) for one in leaves(result, Tensor)):
                return result
        if name in ("tensor", "as_tensor", "asarray", "new_tensor") and len(arguments) > (name[0] == "n"):
            return self._assemble(arguments[name == "new_tensor"], function(*arguments, **keywords))
        return self._record(function, arguments, keywords)

    def _fixed(self, size: Tensor) -> Any:
        """A number that sets a shape, which only a run for each of its values can follow."""
        self.memory.escaped |= self.graph.bits([self._find(size)])
        return size.tolist()

    def _refuse_as_label(self, tensor: Tensor, how: str) -> None:
        names = ", ".join(self.graph.named(self.memory.last_seen(tensor) & self.variables))
        raise ModelError(
            f"The model takes a tensor that rests on {names or 'a parameter'} and {how}, which never "
            "matches. A declaration returns the index of a state, as a tensor: write size == 1, or "
            "table[int(size)]."
        )

    def _run(self, function: Any, arguments: Any, keywords: Any, tensors: list[Tensor], bits: int) -> Any:
        """The call's result, and the tensors that it wrote to."""
        before = list(map(version, tensors))
        result = function(*arguments, **keywords)
        written = [tensor for tensor, old in zip(tensors, before, strict=True) if version(tensor) != old]
        for tensor in written:
            self.memory.write(tensor, bits)
        return result, written

    def _assemble(self, data: Any, like: Tensor) -> Tensor:
        """What `torch.tensor(data)` gives, built from calls that keep the dependence on the variables."""
        if isinstance(data, list | tuple):
            return self._record(torch.stack, ([self._assemble(item, like) for item in data],), {})
        if not (isinstance(data, Tensor) and self._find(data)):
            return torch.as_tensor(data, dtype=like.dtype)
        return self._record(Tensor.to, (data, like.dtype), {"copy": True})

    def _is_mask(self, index: Any, table: Tensor) -> bool:
        whole = isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == table.shape
        return whole and self._find(index) is not None

    def _by_mask(self, function: Any, table: Tensor, mask: Tensor, *value: Any) -> Any:
        """`a[mask] = b[mask]` is a `torch.where`, though the shape of `b[mask]` alone is a value."""
        if not value:
            result, source = function(table, mask), self._call(Tensor.clone, "clone", (table,), {})
            self.memory.write(result, self.graph.bits(map(self.expression, (table, mask))))
            self._masked[id(result)] = source, self.expression(mask), version(result)
            return result
        source, *mark = self._masked.get(id(value[0]), (None, None))
        if source is None or mark != [self.expression(mask), version(value[0])]:
            return self._record(function, (table, mask, *value), {})
        self._record(Tensor.copy_, (table, self._record(torch.where, (mask, source, table), {})), {})
        return None

    def _record(self, function: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        name = operation_name(function)
        kept = _in_double_precision(function, name, arguments, keywords)
        tensors = leaves(kept[1:], Tensor)
        operands = tuple(map(self.expression, tensors))
        template = map_leaves(kept[1:], Tensor, lambda tensor: Slot(tuple(tensor.shape), tensor.dtype))
        shaped, bits = self._shaped_by_values(name, arguments, keywords), self.graph.bits(operands)
        result, written = self._run(function, arguments, keywords, tensors, bits)

        def keep(tensor: Tensor, function: Any, part: int | None = None, in_place: bool = False) -> None:
            slot = Slot(tuple(tensor.shape), tensor.dtype)
            own = {**template[1], "inplace": in_place} if "inplace" in template[1] else template[1]
            call = Recorded(function, template[0], own, slot, part, in_place)
            entries = None if written else self._picked(name, call, tensors, operands)
            if entries is not None and len(entries) < len(self._entries.get(operands[0], ())):
                expression = self._gathered(entries, slot.shape)
            else:
                expression = self.graph.call(fingerprint(call), slot.shape, lambda: batched(call), operands)
            if entries:
                self._entries[expression] = entries
            view = not written and address(tensor) in map(address, tensors)
            self.memory.track(tensor, expression, view)

        if written:
            if all(one is tensors[0] for one in written) and "out" not in keywords:
                plain = getattr(Tensor, f"__{name[3:]}" if name in _OPERATORS else name[:-1], None)
                plain = function if keywords.get("inplace") else plain if name.endswith("_") else None
                keep(tensors[0], plain or function, in_place=plain is None)
            return result
        several = isinstance(result, tuple | list)
        results = list(result) if several else [result]
        if shaped or not all(isinstance(one, Tensor) for one in results):
            self.memory.escaped |= bits
            if name in ("numpy", "__array__", "__dlpack__", "untyped_storage", "data_ptr"):
                self.memory.write(tensors[0], 0)  # whoever holds that may write to it unseen
            return result
        for part, one in enumerate(results):
            if not any(one is tensor for tensor in tensors):
                keep(one, kept[0], part if several else None)
        return result

    def _picked(self, name: str, call: Recorded, tensors: Any, operands: Any) -> list[Expression] | None:
        """The single numbers that a result only arranges. Whatever reads some of them rests on no other."""
        kinds = {tensor.dtype for tensor in tensors}
        if name == "stack" and len(kinds) == 1 and not call.result.shape[1:]:
            return list(operands)
        entries = self._entries.get(operands[0])
        if entries is None or self.graph.bits(operands[1:]):
            return None
        if name in ("to", "double", "float", "clone", "contiguous"):
            return entries if tensors[0].is_floating_point() and call.result.dtype.is_floating_point else None
        if name not in _ARRANGING or call.result.dtype != tensors[0].dtype:
            return None
        places = call.apply(torch.arange(len(entries)).reshape(tensors[0].shape), *tensors[1:])
        return [entries[place] for place in places.flatten().tolist()] or None

    def _gathered(self, entries: list[Expression], shape: tuple[int, ...]) -> Expression:
        return (
            self.graph.call(Gathered(shape), shape, lambda: Gathered(shape), tuple(entries))
            if shape
            else entries[0]
        )

    def _shaped_by_values(self, name: str, arguments: Any, keywords: Any) -> bool:
        if name == "__getitem__":
            masks = [part for part in leaves(arguments[1], Tensor) if part.dtype == torch.bool]
            return any(map(self._find, masks))
        return name in SHAPED_BY_VALUES or (
            name in ("where", "one_hot") and len(arguments) + len(keywords) == 1
        )

    def unseen(self, operation: Any, arguments: Any, keywords: Any) -> Any:
        """Run an operation that compiled code asked for."""
        with self.paused(), torch._C.DisableTorchFunction():
            tensors = leaves((arguments, keywords), Tensor)
            bits = self.graph.bits(map(self._find, tensors))
            self.memory.escaped |= bits
            if operation._schema.is_mutable and tensors:
                self.memory.write(tensors[0], bits)
            return operation(*arguments, **keywords)


@contextmanager
def unrecorded() -> Iterator[None]:
    """For a look at some values that must leave no trace in the record."""
    with ExitStack() as scope:
        for mode in torch.overrides._get_current_function_mode_stack():
            if isinstance(mode, Recorder):
                scope.enter_context(mode.paused())
        yield


class _Compiled(TorchDispatchMode):
    """Meets the operations that reach torch's kernels by no Python call, as those of TorchScript do."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        return self.recorder.unseen(function, arguments, keywords or {})


def _as_tensor(value: Any) -> Any:
    return torch.from_numpy(np.array(value)) if isinstance(value, int | float) else value


def _in_double_precision(function: Any, name: str, arguments: Any, keywords: Any) -> tuple[Any, Any, Any]:
    """The same call, with nothing in it that would round a result to single precision."""
    arguments, keywords = map_leaves((arguments, keywords), np.ndarray, torch.tensor)
    arguments, keywords = map_leaves(
        (arguments, keywords), torch.dtype, lambda dtype: torch.float64 if dtype.is_floating_point else dtype
    )
    if name == "where":
        arguments = tuple(_as_tensor(value) if type(value) is float else value for value in arguments)
    if name in ("clamp", "clip", "clamp_", "clip_") and leaves((arguments[1:], keywords), Tensor):
        # A batch of bounds cannot stand beside a plain number.
        arguments = tuple(map(_as_tensor, arguments))
        keywords = {key: _as_tensor(value) for key, value in keywords.items()}
    if name in ("max", "min") and len(arguments) == 2 and isinstance(arguments[1], Tensor):
        function = torch.maximum if name == "max" else torch.minimum
    if getattr(function, "__name__", "") == "__get__":
        function = Tensor.detach if name == "data" else _attribute(name)  # a descriptor cannot be pickled
    return Tensor.double if name == "float" else function, arguments, keywords
