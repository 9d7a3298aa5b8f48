"""A vector of Atari consoles, stepped in turn.

It shows what ALE's own vector environment does, a quarter sooner. It can also draw, and an episode
that is cut short ends on its true last screen.
"""

from dataclasses import dataclass

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms

from qfleet.actors.environments import Outcome
from qfleet.core.spaces import Array, Spaces

FRAME_SKIP = 4


@dataclass(frozen=True)
class Rules:
    game: str
    sticky_actions: float
    life_ends_return: bool
    full_action_space: bool
    noop_max: int
    use_fire_reset: bool
    max_num_frames_per_episode: int


class Console:
    def __init__(self, rules: Rules, seed: int) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._rules, self._rng = rules, np.random.default_rng(seed)
        self.ale = ale = ALEInterface()
        ale.setFloat("repeat_action_probability", rules.sticky_actions)
        ale.setInt("random_seed", seed)  # which only loading a game reads
        rom = roms.get_rom_path(rules.game)
        assert rom is not None
        ale.loadROM(rom)
        full = rules.full_action_space
        self.actions = ale.getLegalActionSet() if full else ale.getMinimalActionSet()
        self._frames = self._lives = 0

    def reset(self, screens: Array) -> None:
        ale, rules = self.ale, self._rules
        ale.reset_game()
        idle_frames = int(self._rng.integers(rules.noop_max or 1))
        if rules.use_fire_reset and Action.FIRE in self.actions:
            ale.act(Action.FIRE)
            idle_frames -= 1
        for _ in range(idle_frames):
            ale.act(Action.NOOP)
            if ale.game_over():
                ale.reset_game()
        screens[0] = 0
        ale.getScreenGrayscale(screens[1])
        self._frames, self._lives = 0, ale.lives()

    def step(self, choice: int, screens: Array) -> tuple[float, bool, bool]:
        """The reward, whether the return ends, and whether the episode does."""
        ale, action, reward = self.ale, self.actions[choice], 0
        for to_go in range(FRAME_SKIP, 0, -1):
            reward += ale.act(action)  # once the game is over, this does nothing
            if to_go <= len(screens):
                ale.getScreenGrayscale(screens[-to_go])
        is_over, had, self._lives = ale.game_over(), self._lives, ale.lives()
        self._frames += FRAME_SKIP
        return (
            reward,
            is_over or (self._rules.life_ends_return and self._lives < had),
            is_over or self._frames >= self._rules.max_num_frames_per_episode,
        )


class Consoles:
    """A new game's stack begins with frames of zeros."""

    frames_per_second: float | None = 60 / FRAME_SKIP

    def __init__(self, rules: Rules, spaces: Spaces) -> None:
        self._rules, self._spaces = rules, spaces

    def reset(self, seeds: Array) -> Array:
        from qfleet.actors.atari_screens import Screens  # Numba takes a moment to load

        self._consoles = [Console(self._rules, seed) for seed in seeds.tolist()]
        self._screens = [Screens(*console.ale.getScreenDims()) for console in self._consoles]
        self._all, self._observation = np.arange(len(seeds)), self._spaces.blank(len(seeds))
        self._begin_games(self._all)
        return self._observation

    def send(self, actions: Array) -> None:
        self._choices = actions.tolist()

    def receive(self) -> Outcome:
        successor, results = np.empty_like(self._observation), []
        stacks = self._spaces.frames_of(successor)
        stacks[:, :-1] = self._spaces.frames_of(self._observation)[:, 1:]
        for i, (console, screens) in enumerate(zip(self._consoles, self._screens, strict=True)):
            results.append(console.step(self._choices[i], screens.pair))
            stacks[i, -1] = screens.frame()
        reward, terminal, ended = map(np.array, zip(*results, strict=True))
        self._observation = successor
        if ended.any():
            self._observation = successor.copy()
            self._begin_games(np.flatnonzero(ended))
        return Outcome(
            self._all, reward.astype(np.float64), terminal, ended, successor, self._observation
        )

    def render(self) -> Array:
        picture: Array = self._consoles[0].ale.getScreenRGB()
        return picture

    def close(self) -> None:
        """A console holds nothing but memory."""

    def _begin_games(self, envs: Array) -> None:
        stacks = self._spaces.frames_of(self._observation)
        for i in envs:
            self._consoles[i].reset(self._screens[i].pair)
            stacks[i, :-1], stacks[i, -1] = 0, self._screens[i].frame()
