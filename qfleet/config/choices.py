"""Reads what users choose, from TOML, `--set` and Python, as dotted keys, and checks it."""

import contextlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.core.settings import Settings

type Choices = dict[str, Any]  # "learner.batch_size": 64

FORMAT = 4  # of config.toml
# What each earlier format had no setting for.
_OF_FORMAT_3: Choices = {"network.shared_advantages": False}
_OF_FORMAT_2 = _OF_FORMAT_3 | {"algorithm.action_gap": 0}
_OF_FORMAT_1 = _OF_FORMAT_2 | {
    "algorithm.loss": "huber",
    "exploration.longest_repeat_steps": 1,
    "learner.value_unit": 1,
    "env.threads": False,
    "env.check_bounds": False,
}
_OF_FORMAT = {1: _OF_FORMAT_1, 2: _OF_FORMAT_2, 3: _OF_FORMAT_3, FORMAT: {}}
_MOST_BYTES = 2**20
_MOST_DEPTH = 16
_KWARGS = re.compile(r"(\w+\.kwargs)\.(.*)", re.IGNORECASE | re.DOTALL)  # for a user's own code
_TAKE_KWARGS = {
    f"{name}.kwargs" for name in ("env", "network", "algorithm", "exploration", "learner")
}
_OPTION_KEYS = {
    "steps": "limits.steps",
    "updates": "limits.updates",
    "time": "limits.seconds",
    "score": "limits.score",
    "actors": "fleet.actors",
    "shards": "fleet.shards",
    "device": "learner.device",
    "seed": "seed",
    "dataset": "replay.dataset",
    "preset": "preset",
}


def flatten(tables: Mapping[str, Any], prefix: str = "") -> Choices:
    """Dotted keys from tables, dotted keys or a mix. Only users' own arguments keep their case."""
    if prefix.count(".") > _MOST_DEPTH:
        raise BadInputError(f"Settings nest more than {_MOST_DEPTH} deep at {prefix[:80]}")
    choices: Choices = {}
    for name, value in tables.items():
        key = prefix + str(name).strip()
        if argument := _KWARGS.fullmatch(key):
            found = {f"{argument[1].lower()}.{argument[2]}": value}
        elif isinstance(value, Mapping):
            found = flatten(value, f"{key}.")
        else:
            found = {key.lower().replace("-", "_"): value}
        if twice := found.keys() & choices.keys():
            raise BadInputError(f"{twice.pop()} is set twice, in different spellings. Keep one.")
        choices |= found
    return choices


def from_options(**options: object) -> Choices:
    """The settings that `--steps` and its like stand for."""
    return {_OPTION_KEYS[name]: value for name, value in options.items() if value is not None}


def read_toml(path: Path) -> Choices:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise BadInputError(f"{path} is over 1 MiB, which no file of settings needs.")
        choices = flatten(tomllib.loads(text))
    except OSError as error:
        raise BadInputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise BadInputError(f"{path} nests too deeply.") from error
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(
            f"{path} is not valid TOML: {error}.\n"
            'A line reads key = value. Text goes in quotes ("pong", "50k"); write true and false.'
        ) from error
    return up_to_date(choices, str(path))


def up_to_date(stored: Choices, where: str) -> Choices:
    """Without its `format`, and meaning what it meant when it was written."""
    if (version := stored.pop("format", FORMAT)) not in list(_OF_FORMAT):  # it may be unhashable
        raise BadInputError(
            f"{where} has format {version!r}, and this qfleet reads up to {FORMAT}."
        )
    return _OF_FORMAT[version] | stored


def read_assignments(assignments: list[str]) -> Choices:
    """`--set KEY=VALUE`, where the last of a key wins."""
    choices: Choices = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise BadInputError(f"--set takes KEY=VALUE, as in algorithm.n_step=3, not {key!r}.")
        choices |= flatten({key: _literal(text.strip())})
    return choices


def _literal(text: str) -> Any:
    """A TOML value, or else the bare text."""
    words = {"true": True, "false": False, "none": None}
    if text.lower() in words:
        return words[text.lower()]
    with contextlib.suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError):
        return float(text)  # TOML has no .5 or 5.
    return text


def validate(choices: Choices) -> Settings:
    """Settings with these choices over the defaults, or a message with a line per mistake."""
    known = flatten(Settings().model_dump())
    if problems := list(_key_problems(choices, known)):
        raise BadInputError("\n".join([*problems[:10], "`qfleet config TARGET` lists the keys."]))
    tables: dict[str, Any] = {}
    for key, value in choices.items():
        *path, name = key.split(".", 2)
        table = tables
        for part in path:
            table = table.setdefault(part, {})
        table[name] = value
    try:
        return Settings.model_validate(tables)
    except ValidationError as error:
        for each in error.errors():  # one with its own message, which must not repeat the value
            if isinstance(cause := each.get("ctx", {}).get("error"), BadInputError):
                raise cause from None
        lines = [
            f"{'.'.join(map(str, each['loc']))} is {each['input']!r:.80}, but it "
            f"{each['msg'].removeprefix('Value error, ').removeprefix('Input ')}."
            for each in error.errors()
        ]
        raise BadInputError("\n".join(lines)) from error


def _key_problems(choices: Choices, known: Choices) -> Iterator[str]:
    for key, value in choices.items():
        if (argument := _KWARGS.fullmatch(key)) and argument[1] in _TAKE_KWARGS:
            table, (name, _, inner) = argument[1], argument[2].partition(".")
            if inner:
                yield f"{key} is part of an argument. Give it whole: {table}.{name}={{{inner}=…}}"
            if not _is_plain(value):
                yield (
                    f"{key} is {value!r:.80}, which a run's files cannot hold as it is. Use "
                    "numbers, text, lists and dictionaries, or bind it with functools.partial."
                )
        elif key not in known:
            same_name = [other for other in known if other.endswith(f".{key.split('.')[-1]}")]
            hint = did_you_mean(same_name[0] if same_name else key, known)
            yield f"There is no setting {key!r:.80}.{hint}"


def _is_plain(value: object, depth: int = 0) -> bool:
    """Whether a later command would read back the same. A tuple would come back as a list."""
    if type(value) is dict and all(type(key) is str for key in value):
        value = list(value.values())
    if type(value) is list:
        return depth < _MOST_DEPTH and all(_is_plain(each, depth + 1) for each in value)
    return type(value) in (bool, int, str) or isinstance(value, float)


def to_toml(settings: Settings) -> str:
    return tomli_w.dumps({"format": FORMAT, **settings.model_dump(exclude_none=True)})
