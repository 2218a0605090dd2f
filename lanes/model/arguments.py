"""Checks and converts a job's arguments by its task's signature."""

import inspect
import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec

from lanes.model import limits
from lanes.model.context import Context
from lanes.model.errors import ConfigError, InvalidJob, suggest
from lanes.model.json_text import canonical_json, storable_json

_SCALARS = (str, int, float, type(None))
_LOOSE = (list, tuple, dict, Union, UnionType)
_BINARY = (bytes, bytearray, memoryview)


class Signature:
    """A task's parameters, less its context."""

    def __init__(self, task: str, function: Callable[..., object]) -> None:
        self._task = task
        parameters = list(inspect.signature(function).parameters.values())
        hints = _parameter_hints(task, function, parameters)
        self.takes_context = bool(parameters) and hints[parameters[0].name] is Context
        del parameters[: self.takes_context]
        for parameter in parameters:
            _check_parameter(task, parameter, hints[parameter.name])
        self.types: dict[str, Any] = {parameter.name: hints[parameter.name] for parameter in parameters}
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
        self._untyped = [name for name, hint in self.types.items() if _is_untyped(hint)]
        struct = msgspec.defstruct("Arguments", list(self.types.items()), forbid_unknown_fields=True)
        self._decode = msgspec.json.Decoder(struct).decode

    def bind(self, positional: tuple[object, ...], named: dict[str, Any]) -> tuple[dict[str, Any], bytes]:
        """Returns the converted values, and the JSON that is stored."""
        if positional:
            leading = dict(zip(self._positional, positional, strict=False))
            if len(leading) < len(positional) or leading.keys() & named.keys():
                raise InvalidJob(f"{self._task} was given too many arguments. It takes {self._describe()}.")
            named = leading | named
        given = self._complete(named)
        values = self._convert(given)
        for name in self._untyped:
            if changed := _changed_by_json(given[name]):
                raise InvalidJob(
                    f"{self._task}: {name} holds {changed}, which would reach the task as something else. "
                    "Annotate the parameter in full, such as `day: date` or `totals: dict[int, Decimal]`."
                )
        for name, value in given.items():
            if type(value) in _BINARY and isinstance(values[name], str):
                raise InvalidJob(f"{self._task}: {name} takes text, not bytes. Decode it first.")
        return values, canonical_json(values)

    def load(self, stored: bytes | str) -> dict[str, Any]:
        """The values to call the task with."""
        try:
            return msgspec.structs.asdict(self._decode(stored))
        except msgspec.ValidationError:
            # Enqueued from SQL or by other code: it may lean on defaults, or be wrong.
            return self._convert(self._complete(msgspec.json.decode(stored)))

    def _complete(self, named: Mapping[str, Any]) -> Mapping[str, Any]:
        if named.keys() == self.types.keys():
            return named
        for name in named:
            if name not in self.types:
                raise InvalidJob(f"{self._task} has no argument {name!r}. {suggest(name, self.types)}")
        if missing := [name for name in self.types if name not in named and name not in self.defaults]:
            raise InvalidJob(f"{self._task} needs {', '.join(missing)}. It takes {self._describe()}.")
        return {**self.defaults, **named}

    def _convert(self, named: Mapping[str, Any]) -> dict[str, Any]:
        try:
            return msgspec.structs.asdict(self._decode(storable_json(named, limits.ARGUMENT_BYTES)))
        except msgspec.ValidationError as error:
            cause = re.sub(r"(.*) - at `\$\.(.*)`", r"\2: \1", str(error))
            raise InvalidJob(f"{self._task}: argument {cause}. It takes {self._describe()}.") from None
        except ValueError as error:
            raise InvalidJob(f"{self._task}: the arguments hold {error}.") from None

    def _describe(self) -> str:
        described = (f"{name}: {inspect.formatannotation(hint)}" for name, hint in self.types.items())
        return ", ".join(described) or "no arguments"


def _is_untyped(hint: Any) -> bool:
    """Whether it leaves the value's own types unsaid, as `dict` and `dict[str, Any]` do."""
    if hint in (Any, list, tuple, dict):
        return True
    parts = [part for part in get_args(hint) if part not in (str, type(None), ...)]
    return get_origin(hint) in _LOOSE and bool(parts) and all(map(_is_untyped, parts))


def _changed_by_json(value: object) -> str | None:
    """Names a part that would not come back as it was given. A tuple may come back as a list."""
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            return f"a key of type {type(odd[0]).__name__}"
        value = list(value.values())
    if isinstance(value, list | tuple):
        return next(filter(None, map(_changed_by_json, value)), None)
    return None if isinstance(value, _SCALARS) else f"a {type(value).__name__}"


def _has_custom_type(node: object, seen: set[int]) -> bool:
    """Looks through the tree that msgspec.inspect makes of a type, which may have cycles."""
    if isinstance(node, tuple):
        return any(_has_custom_type(part, seen) for part in node)
    if not isinstance(node, msgspec.inspect.Type | msgspec.inspect.Field) or id(node) in seen:
        return False
    seen.add(id(node))
    return isinstance(node, msgspec.inspect.CustomType) or _has_custom_type(
        msgspec.structs.astuple(node), seen
    )


def _parameter_hints(
    task: str, function: Callable[..., object], parameters: list[inspect.Parameter]
) -> dict[str, Any]:
    """Leaves the return annotation alone, since it may name what only a type checker imports."""
    annotations = {p.name: Any if p.annotation is p.empty else p.annotation for p in parameters}
    holder = type("Parameters", (), {"__annotations__": annotations})
    try:
        return get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}), {}, True)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise ConfigError(
            f"Task {task}: an annotation cannot be resolved: {error}. "
            "Import or define it at the top level of the module, above the task."
        ) from None


def _check_parameter(task: str, parameter: inspect.Parameter, hint: Any) -> None:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ConfigError(
            f"Task {task}: {parameter.name} is {parameter.kind.description}, "
            "but a job's arguments are stored by name. Give each a plain named parameter."
        )
    if hint is Context:
        raise ConfigError(f"Task {task}: move {parameter.name}, the lanes.Context, to the first place.")
    if parameter.name == "ctx" and parameter.annotation is parameter.empty:
        raise ConfigError(
            f"Task {task}: ctx has no annotation. Write `ctx: lanes.Context`, in the first place."
        )
    try:
        storable = not _has_custom_type(msgspec.inspect.type_info(hint), set())
    except (TypeError, NameError):
        storable = False
    if not storable:
        mend = (
            "Use str"
            if isinstance(hint, type) and issubclass(hint, PurePath)
            else "Pass an id or a dataclass"
        )
        raise ConfigError(
            f"Task {task}: {parameter.name} is a {inspect.formatannotation(hint)}, "
            f"which cannot be stored as JSON. {mend} instead."
        )
