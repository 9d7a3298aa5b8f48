import pytest

from qfleet.config.choices import flatten, read_assignments, read_toml, to_toml, validate
from qfleet.config.resolve import resolve
from qfleet.core.errors import BadInputError

CLEAN = '[env]\nid = "CartPole-v1"\n[replay]\ncapacity = 1000000\n[network]\ntorso = "linear"\n'


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        *[(f"replay.capacity={n}", 10**6) for n in ("1e6", "1_000_000", "1M", "1000k", "1.0E+06")],
        ("replay.capacity=2.5m", 2_500_000),
        (" Learner.Learning-Rate = 1e-4", 1e-4),
        ("algorithm.gamma=.9", 0.9),
        ("network.dueling=False", False),
        ("network.torso=Nature", "nature"),
        ("limits.seconds=1.5h", 5400),
        ("limits.seconds=10m", 600),
        ("limits.score=-90", -90),
        ("limits.score=none", None),
        ("seed=9007199254740993", 2**53 + 1),
    ],
)
def test_values_are_read_as_people_type_them(assignment, value):
    choices = read_assignments([assignment])
    [key] = choices
    assert flatten(validate(choices).model_dump())[key] == value


def test_an_environments_arguments_keep_their_case_and_get_their_types():
    typed = ["env.kwargs.Slippery=False", "env.kwargs.map=8x8", "env.kwargs.size=[2, 3]"]
    kwargs = validate(read_assignments(typed)).env.kwargs
    assert kwargs == {"Slippery": False, "map": "8x8", "size": [2, 3]}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("learner.batchsize=3", "Did you mean learner.batch_size"),
        ("gamma=0.9", "Did you mean algorithm.gamma"),
        ("learner=3", "no setting 'learner'"),
        ("algorithm.gamma=1.5", "algorithm.gamma is 1.5, but it should be less than or equal to 1"),
        ("algorithm.gamma=nan", "finite number"),
        ("algorithm.gamma=0,9", "finite number"),
        ("learner.learning_rate=1e999", "finite number"),
        ("replay.capacity=1.5", "whole number"),
        ("replay.capacity=true", "whole number"),
        ("replay.capacity=1e99", "less than or equal"),
        ("limits.seconds=5 weeks", "90s, 10m or 2h"),
        ("network.torso=big", "'nature', 'small', .* or a factory"),
        ("env.kwargs.x=None", "cannot hold"),
        ("env.kwargs.size.x=3", r"whole: env.kwargs.size=\{x="),
        ("algorithm.gamma", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_with_its_fix(assignment, message):
    with pytest.raises(BadInputError, match=message):
        validate(read_assignments([assignment]))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("1000000", "1e6"),
        CLEAN.replace("1000000", '"1M"'),
        CLEAN.replace("[replay]\ncapacity", "[Replay]\nCAPACITY").replace("linear", "Linear"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    (tmp_path / "clean.toml").write_text(CLEAN)
    (tmp_path / "my run.TOML").write_bytes(text.encode())
    assert resolve("my run.TOML", {}).settings == resolve("clean.toml", {}).settings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[env\nid = 1", "not valid TOML.*line 1"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"#" * (2**20 + 1), "1 MiB"),
        (b"a = " + b"[" * 100_000, "nests"),
        (b"a." * 100 + b"a = 1", "nest"),
        (b"seed = 1\nSeed = 2", "seed is set twice"),
        (b"format = 99", "format 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(BadInputError, match=message):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("target", "choices"),
    [
        ("pong", {"env.sticky_actions": None}),
        ("FrozenLake-v1", {"env.kwargs.map_name": "8x8", "limits.seconds": "1m"}),
    ],
)
def test_printed_settings_resolve_to_themselves(tmp_path, target, choices):
    settings = resolve(target, choices).settings
    (tmp_path / "config.toml").write_text(to_toml(settings))
    assert resolve("config.toml", {}).settings == settings
