"""An application for any WSGI or ASGI server, which runs each request as a task."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from forkcheck.driver.service.work import answer_to, start_application


def wsgi(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    answer = answer_to(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])))
    start_response("200 OK", [("Content-Length", str(len(answer)))])
    return [answer]


async def asgi(
    scope: dict[str, Any], receive: Callable[[], Awaitable[Any]], send: Callable[[object], Awaitable[None]]
) -> None:
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    if scope["type"] == "lifespan":
        await receive()
        start_application()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await send({"type": "lifespan.shutdown.complete"})
        return
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    # A thread for each, since one worker may be given all the tasks that wait for each other.
    thread = ThreadPoolExecutor(1)
    answering = thread.submit(answer_to, b"".join(part.get("body", b"") for part in parts))
    thread.shutdown(wait=False)
    answer = await asyncio.wrap_future(answering)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"%d" % len(answer))]})
    await send({"type": "http.response.body", "body": answer})
