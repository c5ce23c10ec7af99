"""What every model of user-written settings shares."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
)

from watchd.units import parse_duration


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Conditions(Model):
    """A key with no value is refused: taken as absent, it would let more pass than its author meant."""

    @field_validator("*", mode="before")
    @classmethod
    def _not_blank(cls, value: object) -> object:
        if value is None:
            raise ValueError("the value is missing")
        return value


def one_of(*keys: str) -> Discriminator:
    """Chooses a union's member by the key that it has. Members are tagged `<key>`."""

    def choose(value: Any) -> str | None:
        present = value if isinstance(value, Mapping) else getattr(type(value), "model_fields", ())
        return next((f"<{key}>" for key in keys if key in present), None)

    message = f"expected a mapping with one of these keys: {', '.join(keys)}"
    return Discriminator(choose, custom_error_type="one_of", custom_error_message=message)


def _argument_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("a command is a list, because no shell runs it: write it like [pytest, -q]")
    return value


def expand_home(path: str | Path) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ValueError("no such home folder: write ~/name, or the whole path") from None


def _from_config_folder(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "."), expand_home(path)).resolve()


def _http_url(url: str) -> str:
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("the address must start with http:// or https://")
    return url


Duration = Annotated[float, BeforeValidator(parse_duration), WithJsonSchema({"format": "duration"})]
Period = Annotated[Duration, Field(gt=0)]
Dollars = Annotated[float, Field(gt=0)]
Command = Annotated[list[str], BeforeValidator(_argument_list), Field(min_length=1)]
NodeName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,100}$")]
ConfigPath = Annotated[Path, AfterValidator(_from_config_folder)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
