"""Published agents as files of settings. Each cites its paper, and lists where it departs."""

from pathlib import Path

from qfleet.core.errors import BadInputError, did_you_mean

FILES = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.toml"))}
_OTHER_NAMES = {"nature": "nature-dqn", "double": "double-dqn", "btr": "beyond-the-rainbow"}


def find_preset(name: str) -> Path:
    known = {own.replace("-", ""): own for own in FILES} | _OTHER_NAMES
    if (found := known.get("".join(filter(str.isalnum, name.lower())))) is None:
        raise BadInputError(
            f"There is no preset {name!r:.80}.{did_you_mean(name, FILES)}\n"
            f"There are {', '.join(FILES)}."
        )
    return FILES[found]
