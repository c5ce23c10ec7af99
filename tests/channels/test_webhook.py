import pytest

from tests.channels.stand_ins import failure
from watchd.config.channels import WebhookChannel, channel_warnings

NOON = "Fri, 25 Dec 2026 12:00:00 GMT"
SLACK = "https://hooks.slack.com/services/T0000/B0000/s3cr3t"


def answered(service, status, headers):
    service.answer = lambda _: (status, headers)
    return failure(WebhookChannel(webhook=f"http://{service.host}/hook"))


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "15"}, 15),
        ({"Retry-After": "Fri, 25 Dec 2026 12:02:00 GMT", "Date": NOON}, 120),
        ({"Retry-After": "Friday, 25-Dec-26 12:02:00 GMT", "Date": NOON}, 120),
        ({"Retry-After": "Fri Dec 25 12:02:00 2026", "Date": NOON}, 120),
        ({"Retry-After": "Fri, 25 Dec 2026 11:00:00 GMT", "Date": NOON}, 0),
        ({"Retry-After": "Fri, 31 Dec 9999 23:59:59 GMT"}, 3600),
        ({"Retry-After": "9" * 400}, 3600),
        ({"Retry-After": "-5"}, 0),
        ({"Retry-After": "Fri, 99 Dec 99999999999999999999 12:00:00 GMT"}, 0),
        ({}, 0),
    ],
)
def test_retry_after_is_read_in_both_forms_and_by_the_servers_clock(service, headers, seconds):
    assert answered(service, 429, headers).retry_after == seconds


@pytest.mark.parametrize(
    ("statuses", "meaning"),
    [
        ((429, 502, 503, 504), {"retry_after": 0}),
        ((410,), {"gone": True}),
        ((400, 403, 413, 422), {"refused": True}),
        ((301, 401, 404, 500), {}),
    ],
)
def test_a_status_is_about_the_endpoint_or_about_this_notice(service, statuses, meaning):
    nothing = {"retry_after": None, "gone": False, "refused": False, "final": False}
    for status in statuses:
        error = answered(service, status, {})
        assert {name: getattr(error, name) for name in nothing} == nothing | meaning
        assert str(error).startswith(f"HTTP {status}")


@pytest.mark.parametrize(
    "address",
    [
        SLACK,
        "https://HOOKS.slack-gov.com/services/T0000/B0000/s3cr3t",
        "https://discord.com/api/webhooks/1234/s3cr3t",
        "https://canary.discordapp.com/api/v10/webhooks/1234/s3cr3t?wait=true",
    ],
)
def test_a_chat_services_address_gets_the_fix_and_no_retries(address):
    error = failure(channel := WebhookChannel(webhook=address))
    assert error.final and "write `apprise:` in place of `webhook:`" in str(error) and "s3cr3t" not in str(error)
    assert list(channel_warnings({"ops": [channel]})) == [f"owner ops, channel 1: {error}"]


@pytest.mark.parametrize(
    "address",
    [
        "https://hooks.slack.com/triggers/T0000/1234/s3cr3t",
        "https://hooks.slack.com/workflows/T0000/A0000/1234/s3cr3t",
        "https://hooks.slack.com.example.com/services/x",
        f"https://relay.example.com/?to={SLACK}",
        "http://[",
    ],
)
def test_an_address_that_may_take_any_json_is_left_alone(address):
    assert list(channel_warnings({"ops": [WebhookChannel(webhook=address)]})) == []


@pytest.mark.parametrize(
    ("secret", "weak"), [("whsec_", True), ("whsec_" + "A" * 28, True), ("whsec_" + "A" * 32, False)]
)
def test_a_short_secret_gets_a_warning(secret, weak):
    warnings = channel_warnings({"ops": [WebhookChannel(webhook="https://example.com", secret=secret)]})
    assert ["under 24 bytes" in each for each in warnings] == [True] * weak


def test_a_daemon_starts_with_a_slack_address_and_says_what_to_do_before_any_notice(live):
    daemon = live(f'owners: {{ops: [{{webhook: "{SLACK}"}}]}}')
    checked = daemon.cli("check")
    assert checked.returncode == 0
    for said in (checked.stdout, daemon.cli("status").stdout, daemon.log.read_text()):
        assert "owner ops, channel 1: Slack cannot read" in said and "`apprise:`" in said and "s3cr3t" not in said
