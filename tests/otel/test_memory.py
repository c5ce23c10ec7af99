"""What an adapter remembers between requests is bounded."""

import tracemalloc

from watchd.adapter.bounded import Recent


def test_what_was_put_in_longest_ago_is_forgotten_first():
    recent = Recent(2)
    for key, value in [("a", 1), ("b", 2), ("a", 3), ("c", 4)]:
        recent.put(key, value)
    assert [recent.get(key) for key in "abc"] == [3, None, 4]


def test_a_heavy_value_takes_the_room_of_the_oldest_in_any_group():
    recent = Recent(10)
    for key, group in [("a", "x"), ("b", "y"), ("c", "x")]:
        recent.put(key, key, group=group, weight=3)
    assert (recent.of("x"), recent.of("y")) == (["a", "c"], ["b"])
    recent.put("d", "d", group="x", weight=7)
    assert (recent.of("x"), recent.of("y")) == (["c", "d"], [])


def test_a_value_that_is_taken_out_or_replaced_gives_its_room_back():
    recent = Recent(10)
    recent.put("a", 1, group="x", weight=2)
    recent.put("b", 2, group="x", weight=8)
    recent.put("b", 3, group="x", weight=8)
    assert (recent.pop("b"), recent.pop("b")) == (3, None)
    recent.put("c", 4, group="x", weight=8)
    assert recent.of("x") == [1, 4]


def test_a_value_heavier_than_all_the_room_is_not_kept():
    recent = Recent(10)
    recent.put("a", 1, group="x", weight=11)
    assert (recent.get("a"), recent.of("x")) == (None, [])


def test_ever_new_groups_take_no_more_memory():
    recent = Recent(10)
    tracemalloc.start()
    try:
        for number in range(10_000):
            recent.put(number, number, group=str(number))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 200_000  # the names of 10,000 groups alone would take 500 kB
