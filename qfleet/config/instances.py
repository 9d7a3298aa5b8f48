"""Which instances of the environment a run opens, and the index that each one gets."""

from dataclasses import dataclass

from qfleet.core.settings import Settings


@dataclass(frozen=True)
class Instances:
    """The evaluator's come first, then the camera's, then each actor's. None is ever skipped.

    Where only one may be open, the actor has it, and the evaluator waits for the run to end.
    """

    settings: Settings

    @property
    def take_turns(self) -> bool:
        return self.settings.env.max_instances == 1

    @property
    def camera(self) -> int:
        return 0 if self.take_turns else self.settings.eval.instances

    @property
    def first_of_actors(self) -> int:
        return self.camera + self.settings.monitor.pictures

    def of_actor(self, index: int) -> range:
        count = self.settings.fleet.envs_per_actor
        first = self.first_of_actors + index * count
        return range(first, first + count)

    @property
    def total(self) -> int:
        return self.of_actor(self.settings.fleet.actors).start
