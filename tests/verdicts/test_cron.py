import pytest

from watchd.tasks.cron import cron_line
from watchd.tasks.schedule import Schedule

FRIDAY = 1798761600  # 2027-01-01, at midnight


@pytest.mark.parametrize(
    ("line", "firings"),
    [
        ("@yearly", ["2028-01-01 00:00:00", "2029-01-01 00:00:00"]),
        ("@annually", ["2028-01-01 00:00:00", "2029-01-01 00:00:00"]),
        (" @Midnight", ["2027-01-02 00:00:00", "2027-01-03 00:00:00"]),
        ("0 6 ? * MON", ["2027-01-04 06:00:00", "2027-01-11 06:00:00"]),
        ("0 6 15 * ?", ["2027-01-15 06:00:00", "2027-02-15 06:00:00"]),
        ("30 0 6 * * *", ["2027-01-01 06:00:30", "2027-01-02 06:00:30"]),
        ("0 0 6 ? * MON#2", ["2027-01-11 06:00:00", "2027-02-08 06:00:00"]),
        ("0 6 * * 7", ["2027-01-03 06:00:00", "2027-01-10 06:00:00"]),
        ("0 6 * * sat-sun", ["2027-01-02 06:00:00", "2027-01-03 06:00:00"]),
        ("0 6 * * 6-0", ["2027-01-02 06:00:00", "2027-01-03 06:00:00"]),
        ("0 6 * March Tuesday,THURS", ["2027-03-02 06:00:00", "2027-03-04 06:00:00"]),
    ],
)
def test_a_common_spelling_fires_when_it_says(line, firings):
    assert Schedule(cron=line).preview(FRIDAY)[:2] == [f"{each}+00:00" for each in firings]


def test_a_line_that_needs_no_change_keeps_its_text_and_so_its_stored_firing():
    assert cron_line(" 0  6 * * mon-FRI") == " 0  6 * * mon-FRI"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "it has 0 fields"),
        ("@reboot", "@yearly"),
        ("@every 5m", "@hourly"),
        ("CRON_TZ=Europe/Berlin 0 6 * * *", "under `timezone`"),
        ("0 0 6 * * ? 2027", "no year"),
        ("0 6 * * * /bin/job --now", "or command"),
        ("0 6 * * * /bin/job", "or command"),
        ("0 6 * * ? *", "the first is seconds"),
        ("0 0 6 ? * 2", "name the weekday"),
        ("0 22-2 * * *", "from the lower to the higher"),
    ],
)
def test_any_other_is_refused_with_its_cause(line, cause):
    with pytest.raises(ValueError, match=cause):
        cron_line(line)
