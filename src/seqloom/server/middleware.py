"""Limits on requests, applied before their bodies are buffered or parsed."""

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqloom.limits import MAX_REQUEST_BYTES, MAX_WAITING_REQUESTS


class RequestLimitMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app, self._request_count = app, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        if self._request_count >= MAX_WAITING_REQUESTS:
            detail = f"{MAX_WAITING_REQUESTS} requests are already waiting. Try again shortly."
            return await JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})(
                scope, receive, send
            )
        byte_count = 0

        async def receive_limited_body() -> Message:
            nonlocal byte_count
            message = await receive()
            if (byte_count := byte_count + len(message.get("body", b""))) > MAX_REQUEST_BYTES:
                raise HTTPException(413, f"A request may have {MAX_REQUEST_BYTES:,} bytes.")
            return message

        self._request_count += 1
        try:
            return await self._app(scope, receive_limited_body, send)
        finally:
            self._request_count -= 1
