"""From a TARGET, a preset and what else was typed, to one set of choices."""

from pathlib import Path

from qfleet.actors.atari import find_game
from qfleet.config.choices import Choices, read_toml, validate
from qfleet.core.errors import BadInputError
from qfleet.presets import find_preset

_ACTORS, _EPSILON = "fleet.actors", "exploration.epsilon_start"
_ATARI_ONLY = ("env.sticky_actions", "env.life_ends_return")
# What a preset says of these keys holds only while the key on the left is as it has it.
_DEPENDENT = {
    "network.head": ("network.atoms", "network.v_", "algorithm.loss"),
    "learner.optimizer": ("learner.kwargs.",),
}
_OF_PLAYING = ("fleet.", "limits.", "eval.every_steps", "replay.capacity", "replay.warmup")


def typed_choices(target: str | None, overrides: Choices) -> Choices:
    """Options win over a file, and a file over a preset."""
    is_file = target and target.lower().endswith(".toml")
    named = read_toml(Path(str(target))) if is_file else {"env.id": target} if target else {}
    typed = named | overrides
    name = typed.pop("preset", None)
    if name is None:
        return typed
    preset = _preset(str(name), typed)
    if "preset" in overrides and 2 * len(overruled := preset.keys() & named.keys()) > len(preset):
        raise BadInputError(
            f"{target} has {len(overruled)} of the {len(preset)} settings that the preset {name} "
            "would set, and a file wins.\nName the environment in place of the file."
        )
    return preset | typed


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
    if str(typed.get("network.noisy")).lower() == "false" and not choices.get(_EPSILON, 1):
        dropped.append("exploration.epsilon_")  # nothing else would explore
    if typed.get("replay.dataset") and not validate({_ACTORS: typed.get(_ACTORS, 0)}).fleet.actors:
        dropped += _OF_PLAYING
    kept = {key: value for key, value in choices.items() if not key.startswith(tuple(dropped))}
    return kept | {"based_on": file.stem}
