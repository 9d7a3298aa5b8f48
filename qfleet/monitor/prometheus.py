"""Runs as Prometheus metrics. A run has the same few series whatever the size of its fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import get_args

from prometheus_client import Metric

from qfleet.monitor.runs import Sighting
from qfleet.summary import LimitKind, State, Summary, WarningKind

_FIGURES = {  # from the summary's names to Prometheus's
    "env_steps": "env_steps_total",
    "episodes": "episodes_total",
    "inserts": "inserts_total",
    "samples": "samples_total",
    "updates": "updates_total",
    "seconds": "elapsed_seconds",
    "seconds_left": "remaining_seconds",
    "written_at": "last_report_timestamp_seconds",
    "return_mean": "return_mean",
    "eval_return_mean": "eval_return_mean",
    "best_eval_return_mean": "best_eval_return_mean",
    "q_predicted": "q_predicted",
    "return_earned": "return_earned",
    "q_mean": "q_mean",
    "loss": "loss",
    "clipped_share": "clipped_ratio",
    "epsilon": "epsilon",
    "replay_ratio": "replay_ratio",
    "samples_per_insert": "replay_target_ratio",
    "weights_lag_updates": "weights_lag_updates",
    "actor_waiting_share": "actor_waiting_ratio",
    "learner_waiting_share": "learner_waiting_ratio",
    "cpu_share": "cpu_usage_ratio",
    "replay_transitions": "replay_transitions",
    "replay_bytes": "replay_bytes",
    "checkpoint_age_seconds": "checkpoint_age_seconds",
    "roles_memory_bytes": "roles_memory_bytes",
    "available_memory_bytes": "available_memory_bytes",
}
_HELP = {each.name: each.metadata.get("description", "") for each in fields(Summary)}

Sample = tuple[str, str, dict[str, str], float]  # name, help, labels and value


@dataclass(frozen=True)
class Collector:
    sighting: Sighting

    def collect(self) -> Iterable[Metric]:
        problems = len(self.sighting.problems)
        samples: list[Sample] = [("unreadable_runs", "Runs that cannot be read", {}, problems)]
        for run, seen in self.sighting.runs.items():
            samples += [
                (name, text, {"run": run, **labels}, value)
                for name, text, labels, value in _samples(seen.summary)
            ]
        families: dict[str, Metric] = {}
        for name, text, labels, value in samples:
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(f"qfleet_{name.removesuffix('_total')}", text, kind)
            families[name].add_sample(f"qfleet_{name}", labels, value)
        return families.values()


def _samples(summary: Summary) -> Iterator[Sample]:
    yield "run_info", "What the run learns", {"env": summary.env_id}, 1
    for state in get_args(State):
        yield "run_state", "1 for the run's state", {"state": state}, summary.state == state
    for figure, name in _FIGURES.items():
        if (value := getattr(summary, figure)) is not None:
            yield name, _HELP[figure], {}, value
    for name, value in summary.plugin_metrics.items():
        yield "plugin_metric", _HELP["plugin_metrics"], {"name": name}, value
    warnings = {finding.kind for finding in summary.diagnosis if finding.level == "warning"}
    for kind in get_args(WarningKind):
        yield "warning", "1 while the diagnosis warns of this", {"kind": kind}, kind in warnings
    kinds = {finding.kind for finding in summary.diagnosis}
    for kind in get_args(LimitKind):
        part, limits = kind.removeprefix("limited_by_"), kind in kinds
        yield "bottleneck", "1 for the part that limits the speed", {"part": part}, limits
    for role, count in Counter(each.role for each in summary.roles).items():
        restarts = sum(each.restarts for each in summary.roles if each.role == role)
        yield "roles", "How many of this role there are", {"role": role}, count
        yield "role_restarts_total", "Restarts of this kind of role", {"role": role}, restarts
    if fills := [shard.transitions / (shard.capacity or 1) for shard in summary.shards]:
        yield "shard_fill_min_ratio", "How full the emptiest shard is", {}, min(fills)
        yield "shard_fill_max_ratio", "How full the fullest shard is", {}, max(fills)
