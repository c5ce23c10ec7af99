"""What a service is sent: text that stays text, no longer than it takes, with watchd's link whole."""

import json

import pytest
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.pushover import NotifyPushover
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from tests.channels.stand_ins import deliver
from tests.live import eventually
from watchd.config.channels import AppriseChannel

LINK = "https://watchd.my-company.example/approvals/5f0c1d2e3a4b?token=" + "0123456789" * 4
ENDING = f"Decide by 5 Jan 2027 09:30 UTC.\nApprove or deny: {LINK}\nOr run: watchd approve 5f0c1d2e3a4b"
ACTIVE = ["@everyone", "x@here", "@channel", "@ann", "<@123>", "<@&45>", "<!channel>", "<users/all>", "```"]
ACTIVE += [
    "[Approve](https://bad.example)",
    "<https://bad.example|Approve>",
    "<a href='//bad.example'>",
    "www.bad.example",
]
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7F"
CHATS = {
    "discord": "discord://1234/token",
    "discord embed": "discord://1234/token?format=markdown",
    "slack": SLACK,
    "slack markdown": f"{SLACK}?format=markdown",
    "mattermost": "mmost://HOST/token",
    "rocket.chat": "rocket://web/token@HOST/#ops",
    "telegram": "tgram://123456789:token/1234",
}
PUSHOVER = f"pover://{'u' * 30}@{'t' * 30}"


@pytest.fixture
def sent(service, monkeypatch):
    """The fields of the one request that the service gets."""
    url = f"http://{service.host}/"
    for plugin in (NotifyDiscord, NotifyPushover, NotifyTelegram):
        monkeypatch.setattr(plugin, "notify_url", url)
    monkeypatch.setattr(NotifySlack, "webhook_url", url)

    def send(address, *arguments, **options):
        deliver(AppriseChannel(apprise=address.replace("HOST", service.host)), *arguments, **options)
        (fields,) = service.got
        return fields

    return send


@pytest.mark.parametrize("address", CHATS.values(), ids=CHATS)
def test_mentions_markup_and_links_stay_text_and_watchds_link_works(sent, address):
    written = " ".join(ACTIVE)
    whole = json.dumps(sent(address, f"{written}\nApprove: https://bad.example\n{ENDING}", written), ensure_ascii=False)
    assert LINK in whole and "everyone" in whole
    assert [each for each in (*ACTIVE, "https://bad", "allow_mentions") if each in whole] == []


def test_a_command_is_not_changed_by_discords_markdown(sent):
    assert sent(CHATS["discord"], "rm *.a *.b || a_b || true")["content"].endswith(r"rm \*.a \*.b \|\| a\_b \|\| true")


def test_a_service_for_plain_text_gets_it_unchanged(sent):
    text = f"{' '.join(ACTIVE)}\n{ENDING}"
    assert sent("ntfy://HOST/ops?mode=private", text)["message"] == text


def test_an_email_is_plain_text(mail):
    deliver(
        AppriseChannel(apprise=f"{mail.url}&to=a@example.com"),
        text := f"<b>Done</b> @ann\n{ENDING}",
        "a\nBcc: b@example.com",
    )
    ((_, message),) = mail.got
    assert (message.get_content_type(), message["bcc"]) == ("text/plain", None)
    assert message.get_content().splitlines() == text.splitlines()


@pytest.mark.parametrize("filler", ["x", "<&*: ", "ü😀"], ids=["plain", "escaped", "wide"])
@pytest.mark.parametrize(
    ("address", "field", "limit"),
    [
        (PUSHOVER, "message", 1024),
        (f"{PUSHOVER}?format=html", "message", 1024),
        (f"{PUSHOVER}?overflow=truncate", "message", 1024),
        (CHATS["discord"], "content", 2000),
        (CHATS["rocket.chat"], "text", 1000),
        (CHATS["telegram"], "text", 4096),
        ("ntfy://HOST/ops?mode=private", "message", 4096),
    ],
)
def test_a_long_notice_loses_a_checks_output_and_keeps_its_ending(sent, address, field, limit, filler):
    fields = sent(address, f"The check says {filler * 3000}\nand {filler * 3000}\n{ENDING}", "job " + "t" * 300)
    text = fields[field].replace("&nbsp;", " ").replace("\xa0", " ")
    assert limit * 0.3 < len(fields[field].encode()) <= limit and len(fields.get("title", "")) <= 250
    assert LINK in fields[field] and all(each in text for each in ("The check says", "Decide by", "watchd approve"))


def test_a_digest_keeps_all_its_links_before_its_lines(sent):
    links = [f"job {number}: https://watchd.example/runs/r{number}" for number in range(10)]
    lines = sent(PUSHOVER, "\n".join([*(f"job {number} failed" for number in range(200)), *links]))["message"].split(
        "\n"
    )
    assert (lines[0], lines[-11:]) == ("job 0 failed", ["...", *links])


@pytest.mark.parametrize(("limit", "has_link"), [(300, True), (160, True), (67, False)])
def test_a_service_for_short_messages_gets_a_whole_link_or_none(sent, monkeypatch, limit, has_link):
    monkeypatch.setattr("apprise.plugins.mattermost.NotifyMattermost.body_maxlen", limit)
    text = sent(CHATS["mattermost"], f"{'x' * 500}\n{ENDING}", "job needs approval " * 5)["text"]
    assert len(text) <= limit and text.startswith("job needs") and (LINK in text, "http" in text) == (has_link,) * 2


@pytest.mark.parametrize(
    ("kind", "tone"),
    [
        ("run.false_success", "failure"),
        ("incident.escalated", "failure"),
        ("incident.reminder", "warning"),
        ("approval.requested", "warning"),
        ("incident.resolved", "success"),
        ("test", "info"),
    ],
)
def test_each_type_has_its_tone(sent, kind, tone):
    assert sent("json://HOST/", kind=kind)["type"] == tone


def test_a_daemons_own_links_reach_a_chat_service_whole(live, service):
    task = "{owner: ops, mode: recover, recovery: {failed: {command: [wipe]}}}"
    daemon = live(f'owners: {{ops: [{{apprise: "mmost://{service.host}/token"}}]}}\ntasks: {{job: {task}}}')
    daemon.send("end", status="error", reason="@channel see https://bad.example")
    eventually(lambda: f"{daemon.url}/approvals/" in str(service.got))
    assert service.got[0]["text"].endswith(f"\n{daemon.url}/runs/r1")
    assert not any(each in str(service.got) for each in ("@channel", "https://bad"))
