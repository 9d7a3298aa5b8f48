"""Atari through ALE: 4 frames a step, max-pooled, 84×84, grey, 4 stacked."""

import math
from dataclasses import dataclass

from ale_py import roms
from pydantic import BaseModel, Field, ValidationError

from qfleet.actors.atari_consoles import FRAME_SKIP, Console, Consoles, Rules
from qfleet.actors.environments import Traits
from qfleet.core.errors import BadInputError
from qfleet.core.settings import EnvSettings
from qfleet.core.spaces import Actions, Part, Spaces

_STICKY_ACTIONS = 0.25  # Machado et al. 2018
_STACK = 4
_CONTROLS = ("UP", "DOWN", "LEFT", "RIGHT", "FIRE")  # that ALE's names for actions are made of
# ALE ships these ROMs for several players only, and ends the process when one is loaded.
_MULTIPLAYER_ONLY = {"combat", "joust", "maze_craze", "warlords"}


class _Kwargs(BaseModel, extra="forbid"):
    """What `env.kwargs` may set, by the names that ALE's vector environment has for it."""

    full_action_space: bool = False
    noop_max: int = Field(30, ge=0, le=10_000)
    use_fire_reset: bool = False
    max_num_frames_per_episode: int = Field(108_000, ge=FRAME_SKIP, lt=2**31)


def games() -> list[str]:
    return [game for game in roms.get_all_rom_ids() if game not in _MULTIPLAYER_ONLY]


def find_game(name: str) -> str | None:
    """The ROM that `ms_pacman`, `MsPacman` or `ALE/MsPacman-v5` names."""
    bare = name.lower()
    if bare.startswith("ale/"):
        bare = bare.removeprefix("ale/").removesuffix("-v5")
    letters = bare.translate(str.maketrans("", "", "_- "))
    return next((game for game in games() if game.replace("_", "") == letters), None)


@dataclass(frozen=True)
class AtariTask:
    name: str
    spaces: Spaces
    traits: Traits
    rules: Rules

    @classmethod
    def probe(cls, game: str, settings: EnvSettings) -> AtariTask:
        try:
            kwargs = _Kwargs.model_validate(settings.kwargs)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadInputError(
                f"env.kwargs.{first['loc'][0]}: {first['msg']}.\n"
                f"Atari games take {', '.join(_Kwargs.model_fields)}; also env.sticky_actions."
            ) from error
        if settings.max_episode_steps:
            kwargs.max_num_frames_per_episode = settings.max_episode_steps * FRAME_SKIP
        rules = Rules(
            game,
            _STICKY_ACTIONS if settings.sticky_actions is None else settings.sticky_actions,
            settings.life_ends_return is not False,
            **kwargs.model_dump(),
        )
        names = [action.name for action in Console(rules, 0).actions]
        controls = tuple(tuple(each in name for each in _CONTROLS) for name in names)
        frame = Part((84, 84), "uint8", layout="hw")
        spaces = Spaces((frame,), Actions((len(names),)), settings.frame_stack or _STACK)
        most_steps = rules.max_num_frames_per_episode // FRAME_SKIP
        traits = Traits(max_episode_steps=most_steps, renders=True, controls=controls)
        return cls(game, spaces, traits, rules)

    def open(self, indexes: range, patience_seconds: float = math.inf) -> Consoles:
        return Consoles(self.rules, self.spaces)

    def open_drawn(self, index: int) -> Consoles:
        return Consoles(self.rules, self.spaces)
