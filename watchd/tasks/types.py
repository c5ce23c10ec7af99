"""What every model of user-written settings shares."""

import operator
from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, get_args

import pydantic
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator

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


class ByFirstKey:
    """On a union of models: chooses the member whose first key the mapping has. Errors name it `<key>`."""

    @classmethod
    def __get_pydantic_core_schema__(cls, union: Any, handler: pydantic.GetCoreSchemaHandler) -> Any:
        members = {next(iter(member.model_fields)): member for member in get_args(union)}

        def choose(value: Any) -> str | None:
            present = value if isinstance(value, Mapping) else getattr(type(value), "model_fields", ())
            return next((f"<{key}>" for key in members if key in present), None)

        message = f"expected a mapping with one of these keys: {', '.join(members)}"
        tagged = reduce(operator.or_, [Annotated[member, pydantic.Tag(f"<{key}>")] for key, member in members.items()])
        choice = pydantic.Discriminator(choose, custom_error_type="one_of", custom_error_message=message)
        return handler.generate_schema(Annotated[tagged, choice])


def _argument_list(value: object) -> object:
    if isinstance(value, str):
        raise ValueError("a command is a list, because no shell runs it: write it like [pytest, -q]")
    return value


def expand_home(path: str | Path) -> Path:
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ValueError("no such home folder: write ~/name, or the whole path") from None


def _from_config_folder(path: Path, info: pydantic.ValidationInfo) -> Path:
    """This layer touches no file, so the config's loader says how links are followed."""
    context = info.context or {}
    resolved: Path = context.get("resolve", Path.resolve)(Path(context.get("folder", "."), expand_home(path)))
    return resolved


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
