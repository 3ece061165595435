"""Breakpoints in a pack's content."""

import pytest
from anthropic.types import TextBlockParam
from openai.types.chat import ChatCompletionContentPartTextParam
from openai.types.responses import ResponseInputTextParam
from pydantic import TypeAdapter

from pinpack.evals.prompt_cache.simulator import Cache, Part, Terms


def test_content_has_the_sdks_types_and_joins_to_the_text(store):
    store.write("Ship on Friday.", standing=True)
    store.write_many({"text": f"The gateway was slow on day {n}."} for n in range(4))
    pack = store.pack("gateway", min_seq=4)
    for content, sdk_type, field in (
        (pack.to_anthropic(), TextBlockParam, "cache_control"),
        (pack.to_openai(), ChatCompletionContentPartTextParam, "prompt_cache_breakpoint"),
        (pack.to_openai(api="responses"), ResponseInputTextParam, "prompt_cache_breakpoint"),
    ):
        assert TypeAdapter(list[sdk_type]).validate_python(content) == content  # It would drop an unknown field.
        assert "".join(part["text"] for part in content) == pack.text
        assert [at for at, part in enumerate(content) if field in part] == [1, 3]  # The standing block; the last pin.
    assert "cache_control" in store.pack("slow", after=pack.id).to_anthropic()[-1]
    assert not any("cache_control" in part for part in pack.to_anthropic(breakpoints=0))


@pytest.mark.parametrize("appended", [False, True])
def test_the_cache_is_hit_after_a_burst_of_writes(store, appended):
    cache, history, pack, usages = Cache(Terms(minimum=1)), [], None, []
    for burst in (3, 30):
        store.write_many({"text": f"note {n}"} for n in range(burst))
        pack = store.pack(min_seq=1, after=pack.id if pack and appended else None)
        new = [Part(part["text"], 10, "cache_control" in part) for part in pack.to_anthropic(appended=appended)]
        usages.append(cache.request([*history, *new]))
        history += [part._replace(is_breakpoint=False) for part in new] * appended
    assert usages[1].read == usages[0].written > 0
