"""Apprise does not send again what was delivered."""

import socket
from collections import Counter

import pytest

from tests.channels.stand_ins import SILENCE, deliver, failure
from tests.live import eventually, free_port
from watchd.config.channels import AppriseChannel
from watchd.notify.apprise_sender import _service_at


def ntfy(service, topics, options=""):
    return AppriseChannel(apprise=f"ntfy://{service.host}/{topics}?mode=private{options}")


def copies(service):
    return Counter(each["topic"] for each in service.got)


def test_a_good_target_gets_one_copy_while_a_bad_one_is_tried_again(service):
    service.answer = lambda fields: 403 if fields["topic"] == "bad" else 200
    first = failure(channel := ntfy(service, "good/bad"))
    second = failure(channel, reached=first.reached)
    assert (str(second), second.refused, second.final) == ("only part was delivered: HTTP 403", True, False)
    assert "good" not in second.reached
    service.answer = lambda _: 200
    deliver(channel, reached=second.reached)
    assert copies(service) == {"good": 1, "bad": 3}


def test_correcting_a_target_repeats_nothing_and_another_server_gets_all(service):
    service.answer = lambda fields: 410 if fields["topic"] == "bad" else 200
    error = failure(ntfy(service, "good/bad"))
    deliver(ntfy(service, "good/mended"), reached=error.reached)
    assert not error.gone and copies(service) == {"good": 1, "bad": 1, "mended": 1}
    deliver(AppriseChannel(apprise=f"ntfy://me:pw@{service.host}/good?mode=private"), reached=error.reached)
    assert copies(service)["good"] == 2


def test_a_restart_between_tries_repeats_nothing(live, service):
    service.answer = lambda fields: 500 if fields["topic"] == "bad" else 200
    daemon = live(
        f'owners: {{ops: [{{apprise: "{ntfy(service, "good/bad").apprise}"}}]}}\ntasks: {{job: {{owner: ops}}}}'
    )
    daemon.send("end", status="error")
    eventually(lambda: daemon.http.get("/v1/status").json()["undelivered"])
    daemon.kill()
    service.answer = lambda _: 200
    daemon.start()
    eventually(lambda: not daemon.http.get("/v1/status").json()["undelivered"])
    assert copies(service)["good"] == 1 < copies(service)["bad"]


def test_only_the_missing_part_of_a_split_message_is_sent_again(service):
    text = "\n".join(letter * 3000 for letter in "abc")
    channel = AppriseChannel(apprise=f"mmost://{service.host}/token?overflow=split")
    service.answer = lambda fields: 500 if "bbb" in fields["text"] else 200
    error = failure(channel, text)
    service.answer = lambda _: 200
    deliver(channel, text, reached=error.reached)
    assert [each["text"][-1] for each in service.got] == ["a", "b", "c", "b"]


def test_a_slow_service_gets_watchds_time_limit_unless_the_address_has_its_own():
    assert _service_at("json://127.0.0.1", 15).request_timeout == (15, 15)
    assert _service_at("json://127.0.0.1?rto=2&cto=40", 15).request_timeout == (40, 2)


@pytest.mark.parametrize(
    "address", ["json://HOST/?rto=0.5", "form://HOST/?rto=0.5&retry=2", "ntfy://HOST/a?mode=private&rto=0.5"]
)
def test_a_notice_that_was_taken_without_an_answer_is_not_sent_again(service, address):
    service.answer = lambda _: SILENCE
    error = failure(AppriseChannel(apprise=address.replace("HOST", service.host)), 'Größe: "a/b" & c\nMore.')
    assert error.final and "may have arrived" in str(error) and len(service.got) == 1


def test_one_target_that_is_silent_and_one_that_fails_are_told_apart(service):
    service.answer = lambda fields: {"mute": SILENCE, "bad": 500}.get(fields["topic"], 200)
    error = failure(channel := ntfy(service, "mute/bad/good", "&rto=1"))
    service.answer = lambda _: 200
    assert not error.final and failure(channel, reached=error.reached).final
    assert copies(service) == {"mute": 1, "bad": 2, "good": 1}


def test_a_time_out_before_the_notice_was_sent_is_tried_again(service):
    service.answer = lambda _: SILENCE
    with socket.create_server(("127.0.0.1", 0)) as mute:
        for address in (
            f"jsons://127.0.0.1:{mute.getsockname()[1]}/?cto=0.2&rto=0.2",  # in the TLS handshake
            f"mailto://127.0.0.1:{mute.getsockname()[1]}?from=a@example.com&cto=0.2",  # before the greeting
            f"rocket://me:pw@{service.host}/#ops?mode=basic&rto=0.2",  # in the login
            f"json://127.0.0.1:{free_port()}/",
        ):
            error = failure(AppriseChannel(apprise=address))
            assert (error.final, error.reached) == (False, None), address


def test_a_services_retry_after_is_passed_on(service):
    service.answer = lambda _: (429, {"Retry-After": "30"})
    error = failure(ntfy(service, "a"))
    assert (str(error), error.retry_after, error.refused) == ("HTTP 429", 30, False)


def test_one_overloaded_target_does_not_pause_the_others(service):
    service.answer = lambda fields: 502 if fields["topic"] == "bad" else 200
    assert failure(ntfy(service, "good/bad")).retry_after is None


@pytest.mark.parametrize(
    "field",
    ["to=a@example.com,b@example.com,", "to=a@example.com,b@example.com&cc=", "to=a@example.com&cc=b@example.com&bcc="],
)
def test_each_recipient_of_an_email_gets_one_copy_though_another_is_refused(mail, field):
    mail.unknown = {"c@example.com"}
    error = failure(channel := AppriseChannel(apprise=f"{mail.url}&{field}c@example.com"))
    error = failure(channel, reached=error.reached)
    assert str(error) == "only part was delivered: the mail server refused a recipient (SMTP 550)"
    mail.unknown = set()
    deliver(channel, reached=error.reached)
    assert sorted(recipient[0] for recipient, _ in mail.got) == ["a", "b", "c"]


def test_an_email_that_was_taken_without_an_answer_is_not_sent_again(mail):
    mail.answers = False
    assert failure(AppriseChannel(apprise=f"{mail.url}&to=a@example.com&cc=b@example.com&cto=1")).final
    assert len(mail.got) == 2
