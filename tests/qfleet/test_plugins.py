import pytest
import torch

from qfleet.config.choices import flatten, read_toml
from qfleet.config.hardware import Hardware
from qfleet.config.resolve import resolve
from qfleet.core.errors import BadInputError
from qfleet.core.heads import CategoricalHead
from qfleet.core.settings import NetworkSettings
from qfleet.presets import FILES
from tests.machine import ROOT
from tests.parts import TWO_CORES

INLINE = {"runtime": "inline"}


@pytest.mark.parametrize(
    ("key", "name", "words"),
    [
        ("algorithm.loss", "too_few_arguments", "takes 1 positional argument but 3"),
        ("algorithm.loss", "one_tensor", "returned a Tensor"),
        ("algorithm.loss", "already_averaged", r"losses of shape \[\], for a batch of 7"),
        ("algorithm.loss", "broadcast", r"losses of shape \[7, 7\]"),
        ("algorithm.loss", "detached", "no gradient"),
        ("algorithm.loss", "vector_metric", "'errors', which is not a scalar"),
        ("algorithm.loss", "normalized", "Did you mean normalised"),
        ("exploration.rule", "float_actions", r"float32\[7\]"),
        ("exploration.rule", "out_of_range", "actions go from 0 to 2"),
        ("exploration.rule", "ignores_masks", "masked"),
        ("exploration.rule", "Forgetful", "state_dict"),
        ("exploration.rule", "counts_in_a_closure", "state_dict"),
        ("exploration.rule", "adds_in_place", "read-only"),
    ],
)
def test_a_wrong_plug_in_is_caught_on_a_tiny_batch_with_the_form_shown(key, name, words):
    with pytest.raises(BadInputError, match=f"(?s){words}.*{key} takes `def"):
        resolve("tests.problems:Coins", INLINE | {key: f"tests.plugins:{name}"})


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"network.head": "c51", "algorithm.loss": "huber"}, "cannot train a c51 head"),
        ({"algorithm.munchausen": True, "algorithm.double": True}, "none to choose"),
        ({"network.head": "qr", "network.v_min": 0, "network.v_max": 1}, "no support"),
        ({"network.head": "c51", "network.v_min": 1, "network.v_max": 1}, "a higher"),
        ({"network.shared_advantages": True}, "only Atari games say"),
        ({"network.atoms": 51}, "for a distribution"),
        ({"algorithm.kwargs.pull": 1}, "squared is built in"),
        ({"learner.optimizer": "sgd", "learner.kwargs.betas": [0, 0]}, "sgd refuses"),
        ({"learner.schedule": "exponential", "learner.learning_rate_end_share": 0}, "never"),
        ({"network.torso": "tests.torsos:unflattened", "env.id": "pong"}, "for 3 observations"),
        (
            {"algorithm.loss": "tests.plugins:normalised", "algorithm.munchausen": True},
            "nothing in",
        ),
        ({"algorithm.loss": "tests.plugins:normalised", "algorithm.action_gap": 0.5}, "nothing in"),
        ({"algorithm.loss": "tests.plugins:Baseline", "learner.slices": 2}, "has state"),
        ({"preset": "rainbo"}, "Did you mean rainbow"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused_with_the_reason(choices, words):
    with pytest.raises(BadInputError, match=words):
        resolve("CartPole-v1", choices)


@pytest.mark.parametrize(
    ("loss", "slices"),
    [
        ({"loss": f"{ROOT}/examples/custom_loss.py:dqn_reg"}, 2),
        ({"loss": "tests.plugins:made", "kwargs": {"power": 2}}, 2),
        ({"loss": "tests.plugins:annotated"}, 2),
        ({"loss": "tests.plugins:normalised"}, 1),
        ({"loss": "tests.plugins:Baseline"}, 1),
        ({"loss": "tests.plugins:KeepsArrays"}, 1),
    ],
)
def test_a_batch_comes_in_slices_only_to_a_loss_that_cannot_tell(loss, slices):
    heavy = {"network.torso": "nature", "replay.samples_per_insert": 8, "learner.device": "cpu"}
    job = resolve("pong", flatten({"algorithm": loss}) | heavy, TWO_CORES)
    assert job.settings.learner.slices == slices


@pytest.mark.parametrize("name", FILES)
def test_a_preset_fixes_all_that_bears_on_learning_whatever_the_hardware_or_the_defaults(
    name, monkeypatch
):
    def resolved(hardware):
        settings = flatten(resolve("pong", {"preset": name}, hardware).settings.model_dump())
        return {k: v for k, v in settings.items() if k not in ("learner.threads", "learner.slices")}

    small = resolved(TWO_CORES)
    assert resolved(Hardware(64, 2**40)) == small
    own = read_toml(FILES[name])
    assert {key: small[key] for key in own} == own
    monkeypatch.setattr("qfleet.config.recipes._IMAGES", {})
    unused = ("exploration.decay_steps", "exploration.epsilon_end", "learner.learning_rate_")
    assert all(k.startswith(unused) for k, v in resolved(TWO_CORES).items() if small[k] != v)
    assert "Where this departs from it" in FILES[name].read_text()


def test_options_win_over_a_preset_and_take_with_them_what_depended_on_it():
    typed = {
        "preset": "Rainbow",
        "network.head": "iqn",
        "network.torso": "mlp",
        "limits.updates": 5,
    }
    settings = resolve("CartPole-v1", typed).settings
    assert (settings.based_on, settings.network.noisy, settings.network.v_max) == (
        "rainbow",
        True,
        None,
    )
    assert (settings.algorithm.loss, settings.limits.steps) == ("quantile", None)


@pytest.mark.parametrize(("name", "end"), [("rainbow", 0.03), ("beyond-the-rainbow", 0.01)])
def test_a_preset_without_its_noise_still_explores(name, end):
    typed = {"preset": name, "network.noisy": "False", "network.torso": "mlp"}
    exploration = resolve("Taxi-v4", typed).settings.exploration
    assert (exploration.epsilon_start, exploration.epsilon_end) == (1, end)


def test_a_preset_is_refused_where_a_file_would_overrule_it():
    with pytest.raises(BadInputError, match="a file wins"):
        resolve(str(FILES["rainbow"]), {"preset": "nature-dqn", "env.id": "pong"})


@pytest.mark.parametrize("dueling", [False, True])
@pytest.mark.parametrize("value", [1, 10, 30])
def test_c51_keeps_its_values_when_its_atoms_move(dueling, value):
    head = CategoricalHead(1, 2, NetworkSettings(head="c51", dueling=dueling))
    head.spread(0, 42)
    head.linear.bias.data = (-((head.atoms - value) ** 2) / 4).repeat(2 + dueling)
    before, old_atoms = head(torch.zeros(1, 1)), head.atoms.clone()
    head.spread(-42, 42)
    head.carry_over(old_atoms)
    torch.testing.assert_close(head(torch.zeros(1, 1)), before, atol=0.84, rtol=0)  # an old gap
