"""The baseline for hooks: a Starlette endpoint that parses its body, and stores nothing."""

import sys

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route


async def post(request: Request) -> Response:
    await request.json()
    return Response()


if __name__ == "__main__":
    app = Starlette(routes=[Route("/{path:path}", post, methods=["POST"])])
    uvicorn.run(app, port=int(sys.argv[1]), access_log=False, log_level="error", proxy_headers=False)
