"""Records the PyTorch calls that lead from a function's inputs to its result, to make them again.

What does not depend on the inputs is worked out once, and the Python between the calls is gone. So
the function must make the same calls for every input, and write only to tensors that it derives.
"""

from collections.abc import Callable, Mapping, Sequence
from operator import getitem, itemgetter
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

type _Source = Callable[[list[Any]], Any]  # finds an argument, given the inputs and results so far


class Tape:
    def __init__(
        self, function: Callable[[Mapping[str, Tensor]], Tensor], example: Mapping[str, Tensor]
    ) -> None:
        with _Recorder(list(example.values())) as recorder:
            result = function(example)
        self._names, self._calls, self._result = list(example), recorder.calls, recorder.of(result)

    def __call__(self, inputs: Mapping[str, Tensor]) -> Tensor:
        values = [inputs[name] for name in self._names]
        for call, args, kwargs in self._calls:
            named = {name: source(values) for name, source in kwargs}
            values.append(call(*[source(values) for source in args], **named))
        result: Tensor = self._result(values)
        return result


class _Recorder(TorchFunctionMode):
    def __init__(self, inputs: list[Any]) -> None:
        self.calls: list[tuple[Callable[..., Any], list[_Source], list[tuple[str, _Source]]]] = []
        self._values = inputs  # all kept, so that no id is used twice
        self._places = {id(each): place for place, each in enumerate(inputs)}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self._varies([*args, *kwargs.values()]):
            return func(*args, **kwargs)
        writes = getattr(args[0], "_version", None)
        result = func(*args, **kwargs)
        if isinstance(result, Tensor):
            if result is not args[0] or result._version != writes:  # or it did nothing
                self._record(result, func, args, kwargs)
        elif isinstance(result, tuple) and any(isinstance(each, Tensor) for each in result):
            self._record(result, func, args, kwargs)
            for index, each in enumerate(result):
                self._record(each, getitem, (result, index), {})
        return result

    def of(self, argument: Any) -> _Source:
        if id(argument) in self._places:
            return itemgetter(self._places[id(argument)])
        if not self._varies(argument):
            return lambda _: argument
        kind, sources = type(argument), list(map(self.of, argument))
        return lambda values: kind(source(values) for source in sources)

    def _varies(self, argument: Any) -> bool:
        is_sequence = isinstance(argument, list | tuple)
        return id(argument) in self._places or (is_sequence and any(map(self._varies, argument)))

    def _record(
        self, result: Any, call: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> None:
        named = [(name, self.of(each)) for name, each in kwargs.items()]
        self.calls.append((call, list(map(self.of, args)), named))
        self._places[id(result)] = len(self._values)
        self._values.append(result)
