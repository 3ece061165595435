"""Each adapter inside its real framework, with a scripted model that keeps what it was sent."""

import asyncio
import importlib
import json
import runpy
import socket
import sys
from itertools import pairwise

import pytest

import pinpack
from pinpack.adapters.conversation import Conversation
from tests.support.builders import PROJECT
from tests.support.frameworks import NO_TRACING, needs

QUESTION = "How often does checkout retry?"
FACT = "Checkout retries three times."
PIN = "The lunch order is in."
locally_and_by_http = pytest.mark.parametrize("store", ["folder", "http"], indirect=True)
needs_autogen = needs("autogen_core", "autogen_agentchat", "autogen_ext")


@pytest.fixture(autouse=True)
def _loopback_only(monkeypatch):
    for name, value in NO_TRACING.items():
        monkeypatch.setenv(name, value)
    look_up = socket.getaddrinfo

    def only_loopback(host, *args, **kwargs):
        if host != "127.0.0.1":
            pytest.fail(f"A framework looked up {host}.")
        return look_up(host, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture
def writer(store):
    """The caller under test. `min_seq=3` pins one record for it."""
    store.write(FACT, key="retries")
    store.write("Checkout retries are a secret of the board.", readers=["board"])
    store.write(PIN, run="r1")
    store.wait()
    return store.acting_as("writer")


def listening_model(*answers):
    """A LangChain model that gives these answers, and the list of the prompts that it gets."""
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.language_models import FakeListChatModel

    prompts = []

    class Listener(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            prompts.append(messages[0][-1].content)

    return FakeListChatModel(responses=list(answers), callbacks=[Listener()]), prompts


def test_a_conversation_passes_over_empty_packs_and_outlives_the_log(store, writer):
    chat = Conversation(writer, min_seq=3)
    first = chat.next_pack(QUESTION)
    assert chat.next_pack(QUESTION) is None
    assert chat.after == first.id
    store.write("Checkout retries twice.", key="retries", readers=["board"])
    assert "withdrawn" in chat.next_pack("").text

    chat.after = "dropped"
    store.write("The lunch has come.")
    assert [item.text for item in chat.next_pack("").items] == ["The lunch has come."]
    chat.rewind(0)
    assert [item.text for item in chat.next_pack("so long " * 20_000).items] == [PIN, "The lunch has come."]


@pytest.mark.parametrize(
    ("adapter", "package", "extra"),
    [
        ("langchain", "langchain_core", "langchain"),
        ("llama_index", "llama_index", "llama-index"),
        ("autogen", "autogen_core", "autogen"),
        ("openai_agents", "agents", "openai-agents"),
    ],
)
def test_a_missing_extra_prints_its_install_command(monkeypatch, adapter, package, extra):
    for name in [package, *(name for name in sys.modules if name.startswith(f"{package}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.delitem(sys.modules, f"pinpack.adapters.{adapter}", raising=False)
    with pytest.raises(pinpack.PinpackError, match=rf'pip install "/path/to/clone\[{extra}\]"'):
        importlib.import_module(f"pinpack.adapters.{adapter}")
    assert f"\n{extra} = [" in (PROJECT / "pyproject.toml").read_text()


@needs("langchain_core")
@locally_and_by_http
def test_langchain_puts_the_pack_in_the_prompt(writer):
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnablePassthrough

    from pinpack.adapters.langchain import PinpackRetriever

    retriever = PinpackRetriever(writer, budget=300, min_seq=3, tags=["memory"])
    model, prompts = listening_model("Three times.")
    inputs = {"context": retriever | (lambda found: found[0].page_content), "question": RunnablePassthrough()}
    chain = inputs | ChatPromptTemplate.from_template("{context}{question}") | model
    assert chain.invoke(QUESTION).content == asyncio.run(chain.ainvoke(QUESTION)).content == "Three times."
    assert prompts == [writer.pack(QUESTION, budget=300, min_seq=3).text + QUESTION] * 2
    assert [text in prompts[0] for text in (FACT, PIN, "secret")] == [True, True, False]

    (document,) = asyncio.run(retriever.ainvoke(QUESTION, min_seq=None))
    assert [item["key"] for item in json.loads(json.dumps(document.metadata))["items"]] == ["retries"]
    assert retriever.invoke(QUESTION, min_seq=None, after=document.id, verbose=False) == []


@needs("langgraph")
@locally_and_by_http
def test_langgraph_hands_off_by_seq(store):
    build_graph = runpy.run_path(str(PROJECT / "examples/langgraph_handoff.py"))["build_graph"]
    researcher, _ = listening_model("Otters hold hands.\nHerons stand still.", "Moles dig.")
    writer, prompts = listening_model("A draft.")
    graph = build_graph(store, researcher, writer)
    assert graph.invoke({"task": "Write the invoice.", "run": "r1"})["seq"] == 1
    assert asyncio.run(graph.ainvoke({"task": "Write the invoice.", "run": "r2"}))["seq"] == 3
    assert "[1] researcher: Otters hold hands.\n[2] researcher: Herons stand still.\n" in prompts[0]
    assert "[1] researcher: Moles dig.\n" in prompts[1]
    assert "Otters" not in prompts[1]


@needs("llama_index")
@locally_and_by_http
def test_llama_index_puts_the_pack_in_the_prompt_without_its_metadata(writer):
    from llama_index.core.llms import MockLLM
    from llama_index.core.query_engine import RetrieverQueryEngine

    from pinpack.adapters.llama_index import PinpackRetriever

    engine = RetrieverQueryEngine.from_args(PinpackRetriever(writer, budget=300, min_seq=3), llm=MockLLM())
    for response in (engine.query(QUESTION), asyncio.run(engine.aquery(QUESTION))):
        prompt = response.response  # This model answers with its prompt.
        assert writer.pack(QUESTION, budget=300, min_seq=3).text.strip() in prompt
        assert [text in prompt for text in (FACT, PIN, "secret", "snapshot")] == [True, True, False, False]
        assert response.source_nodes[0].metadata["items"][-1]["key"] == "retries"
    assert PinpackRetriever(writer, sources=["none"]).retrieve(QUESTION) == []


def assistant(memory, **options):
    """A function that gives the agent a task, and returns the texts that its model was sent."""
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.replay import ReplayChatCompletionClient

    client = ReplayChatCompletionClient(["Noted."] * 9)
    agent = AssistantAgent("writer", client, memory=[memory], system_message="Be brief.", **options)

    def ask(task):
        asyncio.run(agent.run(task=task))
        return [message.content for message in client.create_calls[-1]["messages"]]

    return ask


@needs_autogen
@locally_and_by_http
def test_autogen_appends_only_what_each_agent_has_not_seen(store, writer):
    from pinpack.adapters.autogen import PinpackMemory

    memory = PinpackMemory(writer, min_seq=3)
    ask = assistant(memory)
    first = ask(QUESTION)
    assert first == ["Be brief.", QUESTION, writer.pack(QUESTION, min_seq=3).text]
    assert ask(QUESTION) == [*first, "Noted.", QUESTION]
    store.write("The lunch has come.")
    *history, news = ask(QUESTION)
    assert history == [*first, "Noted.", QUESTION, "Noted.", QUESTION]
    assert [text in news for text in ("has come", FACT, PIN)] == [True, False, False]
    assert FACT in assistant(memory)(QUESTION)[-1]


@needs_autogen
def test_autogen_gets_again_what_its_context_dropped(writer):
    from autogen_core.model_context import BufferedChatCompletionContext

    from pinpack.adapters.autogen import PinpackMemory

    ask = assistant(PinpackMemory(writer, min_seq=3), model_context=BufferedChatCompletionContext(3))
    assert ["".join(ask(QUESTION)).count(PIN) for _ in range(4)] == [1] * 4


@needs_autogen
@locally_and_by_http
def test_autogen_adds_and_queries_and_its_clear_erases_nothing(store, writer):
    from autogen_core.memory import MemoryContent

    from pinpack.adapters.autogen import PinpackMemory

    async def use(memory):
        about = {"key": "units", "source": "tastes", "category": "taste"}
        await memory.add(MemoryContent(content={"units": "métric"}, mime_type="application/json", metadata=about))
        with pytest.raises(pinpack.InvalidInput, match="bytes"):
            await memory.add(MemoryContent(content=b"\xff", mime_type="application/octet-stream"))
        await memory.clear()
        await memory.close()
        return (await memory.query("units of checkout retries", limit=5)).results

    (found,) = asyncio.run(use(PinpackMemory(writer, run="r1", sources=["tastes"])))
    assert (found.content, found.metadata["author"]) == ('{"units": "métric"}', "writer")
    assert store.get("units").run == "r1"
    assert len(store.records()) == 4


@needs("agents")
@locally_and_by_http
def test_each_call_of_an_openai_agent_begins_with_the_one_before(store, writer):
    from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from pinpack.adapters.openai_agents import PinpackFilter

    @function_tool
    def work() -> str:
        store.write("The lunch has come.")
        return "Done."

    steps = [function_call("work", {}, call_id="c1"), *(assistant_message("Noted.", item_id=n) for n in "abc")]
    model = ScriptedModel([[step] for step in steps])
    agent = Agent("writer", instructions="Be brief.", model=model, tools=[work])
    config = RunConfig(call_model_input_filter=PinpackFilter(writer, min_seq=3), tracing_disabled=True)
    session = SQLiteSession("s1")
    first_pack = writer.pack(QUESTION, min_seq=3)

    async def talk():
        await Runner.run(agent, QUESTION, run_config=config, session=session)
        async for _ in Runner.run_streamed(agent, QUESTION, run_config=config, session=session).stream_events():
            pass
        store.write("Checkout retries twice.", key="retries")
        await Runner.run(agent, "Thanks.", run_config=config, session=session)

    asyncio.run(talk())
    session.close()
    inputs = [call.input for call in model.calls]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(inputs))
    assert {call.system_instructions for call in model.calls} == {"Be brief."}
    assert [item["content"] for item in inputs[0]] == [QUESTION, first_pack.text]
    assert "The lunch has come." in inputs[1][-1]["content"]
    assert inputs[2][-1]["content"] == QUESTION
    assert "[2]: outdated" in inputs[3][-1]["content"]
    assert json.dumps(inputs[3]).count(FACT) == 1


@needs("agents")
def test_an_openai_agent_with_a_changed_history_gets_the_lost_packs_again(store, writer):
    from agents import Agent, RunConfig, Runner
    from agents.testing import ScriptedModel, assistant_message

    from pinpack.adapters.openai_agents import PinpackFilter

    model = ScriptedModel([[assistant_message("Noted.")]] * 4)
    config = RunConfig(call_model_input_filter=PinpackFilter(writer, min_seq=3), tracing_disabled=True)

    def ask(*texts):
        history = [{"role": "user", "content": [{"type": "input_text", "text": text}]} for text in texts]
        asyncio.run(Runner.run(Agent("writer", model=model), history, run_config=config))
        return [item["content"] for item in model.last_call.input if isinstance(item["content"], str)]

    (first,) = ask(QUESTION)
    store.write("The lunch has come.")
    packs = ask(QUESTION, "Thanks.")
    assert packs[0] == first
    assert "has come" in packs[1]
    assert ask(QUESTION, "Cheers.") == packs
    assert ask("Once more: " + QUESTION) == [writer.pack(QUESTION, min_seq=3).text]


@needs("agent_framework")
@pytest.mark.filterwarnings("ignore:The opentelemetry._logs module is deprecated")  # The framework imports it.
def test_an_agent_of_microsofts_framework_gets_a_pack_on_each_run(store):
    from agent_framework import Agent, BaseChatClient, ChatResponse, Message

    from pinpack.adapters.agent_framework import PinpackProvider

    prompts = []

    class Scripted(BaseChatClient):
        async def _inner_get_response(self, *, messages, **options):
            prompts.append([(message.role, message.text) for message in messages])
            return ChatResponse(messages=[Message("assistant", ["Noted."])])

    async def talk():
        provider = PinpackProvider(store.acting_as("writer"), min_seq=2)
        agent = Agent(Scripted(), context_providers=[provider])
        session = agent.create_session()
        await agent.run("How often does checkout retry?", session=session)
        store.write("Auth moved.")
        await agent.run("Anything new?", session=session)

    store.write("Checkout retries three times.")
    asyncio.run(talk())
    packs = [[text for role, text in prompt if role == "user" and text.startswith("===")] for prompt in prompts]
    assert [len(each) for each in packs] == [1, 1]
    assert "three times" in packs[0][0]
    assert "Auth moved." in packs[1][0]
