"""JSON into and out of a request."""

from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from volery.records.errors import StoreError, UsageError

T = TypeVar("T")


def reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def refusal(status: int, message: str) -> Response:
    return reply({"error": message}, status)


def explain(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    return refusal(500 if isinstance(error, StoreError) else 400, str(error))


async def body(request: Request, kind: type[T]) -> T:
    try:
        return msgspec.json.decode((await request.body()).decode("utf-8-sig") or "{}", type=kind)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The request's JSON is not valid: {error}.") from None
