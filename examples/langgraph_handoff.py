"""A researcher hands off to a writer. The graph's state carries a `seq`, and the findings travel through the store.

Usage: python examples/langgraph_handoff.py [FOLDER], with the `langgraph` extra. The models are scripted, so it needs
no key: give `build_graph` any LangChain chat models in their place.
"""

import sys
import tempfile
from pathlib import Path
from typing import TypedDict

import pinpack
from pinpack.adapters.extras import from_extra

with from_extra("langgraph"):
    from langchain_core.language_models import BaseChatModel, FakeListChatModel
    from langgraph.graph import START, StateGraph

    from pinpack.adapters.langchain import PinpackRetriever


class State(TypedDict, total=False):
    task: str
    run: str
    seq: int
    """The researcher's first note. The writer's pack holds all of the run from there on, whatever its query."""
    context: str
    draft: str


def build_graph(store: pinpack.Store, research_model: BaseChatModel, writing_model: BaseChatModel):
    researcher = store.acting_as("researcher", groups=["platform"])
    retriever = PinpackRetriever(store.acting_as("writer", groups=["platform"]), budget=1000)

    def research(state: State) -> State:
        findings = research_model.invoke(f"List your findings, one a line, for this task: {state['task']}").text
        notes = [{"text": line, "run": state["run"]} for line in findings.splitlines() if line.strip()]
        receipts = researcher.write_many(notes or [{"text": "I found nothing.", "run": state["run"]}])
        researcher.wait()  # Pins don't need it, but recall in a store this small would be by keywords alone.
        return {"seq": receipts[0].seq}

    def write(state: State) -> State:
        (pack,) = retriever.invoke(state["task"], min_seq=state["seq"], run=state["run"])
        answer = writing_model.invoke(f"{pack.page_content}\n{state['task']}")
        return {"context": pack.page_content, "draft": answer.text}

    return StateGraph(State).add_sequence([research, write]).add_edge(START, "research").compile()


def main(folder: Path) -> None:
    research_model = FakeListChatModel(responses=["Auth flow moved to v2.\nOld tokens stop working on 1 June."])
    writing_model = FakeListChatModel(responses=["Sign-in now uses v2 [1]. Renew your tokens before 1 June [2]."])
    with pinpack.open(folder / "store") as store:
        store.write("A release note says what users must do, and by when.", key="style", source="wiki")
        store.wait()
        graph = build_graph(store, research_model, writing_model)
        state = graph.invoke({"task": "Write the release note.", "run": "r1"})
    print(f"The researcher handed over seq {state['seq']}. The writer was given:\n\n{state['context']}")
    print(f"Its scripted draft: {state['draft']}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
