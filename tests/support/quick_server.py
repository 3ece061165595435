"""Uvicorn without its pauses at shutdown, which would cost every test through HTTP 0.2 seconds."""

import asyncio
import threading

import uvicorn

_POLL_SECONDS = 0.002


class QuickServer(uvicorn.Server):
    """Serves as Uvicorn does. The tests of `pinpack serve` cover the real way of stopping."""

    def __init__(self, config):
        super().__init__(config)
        self._stopped = threading.Event()

    def stop(self):
        self._stopped.set()

    async def main_loop(self):
        await self.on_tick(0)  # This sets the default headers of responses.
        await asyncio.to_thread(self._stopped.wait)

    async def shutdown(self, sockets=None):
        for server in self.servers:
            server.close()
        state = self.server_state
        async with asyncio.timeout(self.config.timeout_graceful_shutdown):
            while state.connections or state.tasks:
                for connection in list(state.connections):
                    connection.shutdown()
                await asyncio.sleep(_POLL_SECONDS)
        await self.lifespan.shutdown()
