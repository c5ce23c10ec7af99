"""The ways in which an owner can be told."""

import base64
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from watchd.config.quiet_hours import QuietHours
from watchd.system.mqttclient import broker_url
from watchd.tasks.types import ByFirstKey, ConfigPath, HttpUrl, Model

When = Literal["always", "needs_person"]


def signing_key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_")
    return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)


class WebhookChannel(Model):
    webhook: HttpUrl
    secret: str | None = Field(None, min_length=1)
    when: When = "always"
    quiet_hours: QuietHours | None = None

    @field_validator("secret")
    @classmethod
    def _base64(cls, secret: str | None) -> str | None:
        try:
            signing_key(secret or "")
        except ValueError:
            fix = 'make one with `echo "whsec_$(openssl rand -base64 32)"`'
            raise ValueError(f"a secret is whsec_ and base64: {fix}") from None
        return secret


class AppriseChannel(Model):
    apprise: str
    when: When = "always"
    quiet_hours: QuietHours | None = None

    @field_validator("apprise")
    @classmethod
    def _known_service(cls, url: str) -> str:
        import apprise  # 46 MB, so only for those who use it

        if apprise.Apprise.instantiate(url) is None:
            raise ValueError("Apprise cannot use this address: write it like ntfy://host/topic or slack://a/b/c")
        return url


class MqttChannel(Model):
    mqtt: Annotated[str, AfterValidator(broker_url)]
    topic: str = Field("", pattern=r"^[^#+]*$")
    ca_file: ConfigPath | None = None
    when: When = "always"
    quiet_hours: QuietHours | None = None


Channel = Annotated[WebhookChannel | AppriseChannel | MqttChannel, ByFirstKey]
Channels = Annotated[list[Channel], BeforeValidator(lambda value: [value] if isinstance(value, dict) else value)]
