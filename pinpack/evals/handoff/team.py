"""The agents' calls, and the ways in which they get their context."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import anyio
from mcp import Client, types

import pinpack
from pinpack.core.tokens import count_tokens
from pinpack.evals.handoff.script import Question, Write
from pinpack.mcp.agent import agent_on
from pinpack.mcp.server import server_of


class Team:
    """Agents that are bound to one run. Each call has a connection of its own, so the server remembers nothing."""

    def __init__(self, folder: Path, run: str) -> None:
        self.run = run
        self.history: list[str] = []
        self._folder = folder
        self._store = pinpack.open(folder)

    def close(self) -> None:
        self._store.close()

    def restart(self) -> None:
        self._store.close()
        self._store = pinpack.open(self._folder)

    def write(self, write: Write) -> None:
        """An agent that gets no receipt writes again."""
        arguments = {"key": write.key} if write.key else {}
        for _ in range(2 if write.loses_reply else 1):
            self.call(write.agent, "write", text=write.text, **arguments)
        self.history.append(f"{write.agent}: {write.text}\n")

    def wait_for_vectors(self) -> None:
        """A model's step takes seconds, in which a write is embedded. A script is quicker, so it has to wait."""
        self._store.wait()

    def call(self, agent: str, tool: str, **arguments: Any) -> str:
        async def over_mcp() -> types.CallToolResult:
            async with Client(server_of(agent_on(self._store, agent, run=self.run))) as client:
                return await client.call_tool(tool, arguments)

        result = anyio.run(over_mcp)
        return "".join(block.text for block in result.content if isinstance(block, types.TextContent))


class Way:
    """One way for agents to get their context. Unless it says otherwise, an agent goes by the last answer alone."""

    def __init__(self, team: Team, ask: Callable[[Team, Question], str]) -> None:
        self.tokens = 0
        """Of all answers, the lost ones too."""
        self._team = team
        self._ask = ask

    def context_for(self, question: Question) -> str:
        if question.fault == "lost reply":
            self._counted(self._ask(self._team, question))
        return self._counted(self._ask(self._team, question))

    def _counted(self, answer: str) -> str:
        self.tokens += count_tokens(answer)
        return answer


class InConversation(Way):
    """An agent keeps its packs until it is restarted, and heeds `follows=` as the tool's description says."""

    def __init__(self, team: Team) -> None:
        super().__init__(team, _conversation)
        self._packs: dict[str, list[str]] = {}

    def context_for(self, question: Question) -> str:
        if question.fault == "restart":
            self._packs.pop(question.agent, None)
        packs = self._packs.setdefault(question.agent, [])
        pack = super().context_for(question)
        last_pack_id = _field_of(packs[-1], "pack_id") if packs else "none"
        if _field_of(pack, "follows") != last_pack_id:
            packs.clear()
            pack = self._counted(_conversation(self._team, question, afresh=True))
        packs.append(pack)
        return "".join(packs)


def ways_of(team: Team) -> dict[str, Way]:
    return {
        "pack": Way(team, lambda team, question: team.call(question.agent, "pack", query=question.text)),
        "conversation": InConversation(team),
        "search": Way(team, lambda team, question: team.call(question.agent, "search", query=question.text)),
        "history": Way(team, lambda team, _: "".join(team.history)),
    }


def _conversation(team: Team, question: Question, **arguments: Any) -> str:
    return team.call(question.agent, "pack", query=question.text, conversation=team.run, **arguments)


def _field_of(pack: str, name: str) -> str:
    """A field of the last line."""
    return pack.rpartition(f" {name}=")[2].partition(" ")[0]
