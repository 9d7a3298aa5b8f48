"""From a TARGET, a preset and what else was typed, to one set of choices."""

from pathlib import Path

from qfleet.actors.atari import find_game
from qfleet.config.choices import Choices, read_toml
from qfleet.presets import find_preset

_ATARI_ONLY = ("env.sticky_actions", "env.life_ends_return")
# What a preset says of these keys holds only while the key on the left is as it has it.
_DEPENDENT = {
    "network.head": ("network.atoms", "network.v_", "algorithm.loss"),
    "learner.optimizer": ("learner.kwargs.",),
}


def typed_choices(target: str | None, overrides: Choices) -> Choices:
    """Options win over a file, and a file over a preset."""
    is_file = target and target.lower().endswith(".toml")
    named = read_toml(Path(str(target))) if is_file else {"env.id": target} if target else {}
    typed = named | overrides
    name = typed.pop("preset", None)
    return typed if name is None else _preset(str(name), typed) | typed


def _preset(name: str, typed: Choices) -> Choices:
    file = find_preset(name)
    choices, dropped = read_toml(file), list[str]()
    if not find_game(str(typed.get("env.id", ""))):
        dropped += _ATARI_ONLY
    if any(key.startswith("limits.") for key in typed):
        dropped.append("limits.")
    for key, dependents in _DEPENDENT.items():
        if str(typed.get(key, choices[key])).lower() != choices[key]:
            dropped += dependents
    kept = {key: value for key, value in choices.items() if not key.startswith(tuple(dropped))}
    return kept | {"based_on": file.stem}
