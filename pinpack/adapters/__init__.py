"""Packs in agent frameworks. Each framework has one module, and one extra that installs it.

- `langchain`, `llama_index`: retrievers that give a pack as one document.
- `langgraph`: LangGraph's store for long-term memory.
- `agent_framework`: a context provider for Microsoft's Agent Framework.
- `autogen`: a memory that appends follow-up packs to an agent's context.
- `openai_agents`: an input filter that does the same for the OpenAI Agents SDK.
- `hook`: the hook of coding agents, and their set-up.
- `conversation`: the chain of follow-up packs that the last three share.
- `guest`: has the process that holds the index make a short-lived command's calls.
- `metadata`: packs and items as plain JSON.
- `extras`: the error for a framework that is not installed.
"""
