"""The simulated prompt cache, on cases worked out from the providers' rules, and a replay through it."""

import pytest

import pinpack
from pinpack.evals.loading import load_sets
from pinpack.evals.prompt_cache.replay import HEAD, Trace, replay
from pinpack.evals.prompt_cache.simulator import Cache, Part, Terms, Usage


def parts(*specs):
    """Such as "a:1000*": the text a, of 1,000 tokens, with a breakpoint."""
    result = []
    for spec in specs:
        text, tokens = spec.rstrip("*").split(":")
        result.append(Part(text, int(tokens), is_breakpoint=spec.endswith("*")))
    return result


def test_a_prefix_is_written_once_and_then_read():
    cache = Cache(Terms())
    first = cache.request(parts("a:2000*", "q:50"))
    second = cache.request(parts("a:2000*", "r:50"))
    assert (first, second) == (Usage(0, 2000, 50), Usage(2000, 0, 50))
    assert (first.bill(Terms()), second.bill(Terms())) == (2550, 250)


def test_nothing_under_the_minimum_is_cached():
    cache = Cache(Terms())
    assert [cache.request(parts("a:1023*")) for _ in range(2)] == [Usage(0, 0, 1023)] * 2
    assert [cache.request(parts("a:1023*", "b:1*")) for _ in range(2)] == [Usage(0, 1024, 0), Usage(1024, 0, 0)]


def test_only_a_prefix_that_ended_at_a_breakpoint_is_reused():
    cache = Cache(Terms())
    cache.request(parts("a:2000", "b:100*"))
    assert cache.request(parts("a:2000", "c:100*")) == Usage(0, 2100, 0)
    assert cache.request(parts("x:1", "a:2000", "b:100*")) == Usage(0, 2101, 0)


@pytest.mark.parametrize(("between", "read"), [(18, 2000), (19, 0)])
def test_a_breakpoint_looks_back_twenty_blocks(between, read):
    cache = Cache(Terms())
    cache.request(parts("a:2000*"))
    assert cache.request(parts("a:2000", *["m:10"] * between, "z:10*")).read == read


def test_a_fifth_breakpoint_is_refused():
    with pytest.raises(pinpack.InvalidInput):
        Cache(Terms()).request(parts(*["a:2000*"] * 5))


def test_follow_ups_halve_the_bill_on_one_conversation(public_data):
    (conversation,) = load_sets(public_data / "sets" / "locomo" / "conv-26")
    scores = replay(conversation, Trace(), Terms(), lambda done, total: None)
    ours, head = scores["Pinpack, budget 500"], scores[HEAD]
    assert ours.read_share > 0.8
    assert ours.bill < head.bill / 2
    assert ours.recall >= head.recall
