"""Numbers, durations and names as people type and read them."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from qfleet.core import factories
from qfleet.core.errors import BadInputError

_QUANTITY = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?)\s*([a-z]*)")
_MULTIPLES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def _quantity(value: object, units: dict[str, int], expected: str) -> Decimal:
    match = _QUANTITY.fullmatch(str(value).strip().lower())
    if match is None or match[2] not in units:
        raise ValueError(f"should be {expected}")
    return Decimal(match[1]) * units[match[2]]


def _count(value: object) -> int:
    expected = "a whole number, such as 50000, 50k, 2.5M or 1e6"
    count = _quantity(value, _MULTIPLES, expected)
    if count != int(count):
        raise ValueError(f"should be {expected}")
    return int(count)


def _seconds(value: object) -> float:
    return float(_quantity(value, _SECONDS, "a duration, such as 90s, 10m or 2h"))


def _real(value: object) -> float:
    return float(_quantity(value, {"": 1}, "a finite number, such as 0.5 or 1e-4"))


def _mirror_url(url: str) -> str:
    """It is stored, so it must mean the same from any folder, and hold no secret."""
    if re.search(r"://[^/]*:.*@|\?", url):
        raise BadInputError(
            "checkpoint.mirror is stored with the run, so it may hold no password and no query.\n"
            "Give credentials by variables, such as AWS_ACCESS_KEY_ID, or by fsspec's own config."
        )
    return url.strip() if "://" in url else str(Path(url.strip()).expanduser().absolute())


def _lower_case(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def built_in_or_factory(*names: str) -> BeforeValidator:
    def read(value: object) -> object:
        if isinstance(value, str) and factories.is_factory(value):
            return factories.absolute(value)
        if (name := _lower_case(value)) not in names:
            listed = ", ".join(map(repr, names))
            raise ValueError(f"should be {listed} or a factory, such as file.py:make")
        return name

    return BeforeValidator(read)


MirrorUrl = Annotated[str, Field(min_length=1), AfterValidator(_mirror_url)]
AnyCase = BeforeValidator(_lower_case)
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(_count)]
Count = Annotated[int, Field(ge=1, le=10**15), BeforeValidator(_count)]
Real = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_real)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_real)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_real)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_seconds)]


def spell_seconds(seconds: float) -> str:
    """In the largest unit that gives two or more."""
    unit = next((name for name in ("d", "h", "min") if seconds >= 2 * _SECONDS[name]), "s")
    return f"{seconds / _SECONDS[unit]:,.0f} {unit}"


def spell_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


def spell_number(value: float) -> str:
    """Four digits, but a game's score of 12,345 in full."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
