from hypothesis import given
from hypothesis import strategies as st
from watchd.adapters.bounded import Groups


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("xyz"), st.integers(0, 12)), max_size=12))
def test_groups_keep_the_latest_values_that_fit_together(steps):
    groups, expected = Groups(10), {}
    for group, key, weight in steps:
        expected.pop((group, key), None)
        if weight:
            groups.put(group, key, weight, weight)
            expected[group, key] = weight
        else:
            groups.discard(group, key)
        while sum(expected.values()) > 10:
            del expected[next(iter(expected))]
        assert {(name, key): value for name in "abc" for key, value in groups.of(name).items()} == expected
    assert len(groups._groups) == len({group for group, _ in expected})
