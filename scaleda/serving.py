"""A model behind HTTP. It needs FastAPI and uvicorn, which the light install has."""

import base64
import logging
import os
import socket
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Annotated, Any, Literal

import pyarrow as pa
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, PositiveInt
from pydantic_core import to_json

import scaleda
from scaleda.errors import ScaledaError, in_python_terms
from scaleda.inference.options import DEFAULT_TOP, ScoreOptions
from scaleda.inference.pipeline import score_table
from scaleda.inference.predictor import Predictor
from scaleda.inference.tables import Scores
from scaleda.inputs.columns import Columns
from scaleda.limits import REQUEST_BYTES
from scaleda.readers.chunk import match_name
from scaleda.workflows.models import LoadedModel, open_model

log = logging.getLogger(__name__)
_MOST_ROWS, _POLL_SECONDS = 10_000, 2.0
_Share = Annotated[float | None, Field(ge=0, le=1)]


class Rows(BaseModel):
    """Rows with the columns that the model was trained on. Their groups count as complete."""

    model_config = ConfigDict(extra="forbid")

    rows: list[dict[str, Any]] = Field(max_length=_MOST_ROWS)
    top: PositiveInt | Literal["all"] = DEFAULT_TOP
    explain: bool = False
    precision: _Share = None
    min_confidence: _Share = None


class Answers(BaseModel):
    """The two tables of `scaleda score`. A model of whole documents lists no items."""

    items: list[dict[str, Any]]
    groups: list[dict[str, Any]]


class _Served:
    """One version of a model, which has answered once and so is ready."""

    def __init__(self, loaded: LoadedModel) -> None:
        self.loaded, model = loaded, loaded.model
        self.version = loaded.version or model.fingerprint
        self._options = lru_cache(64)(partial(ScoreOptions.of, model))  # and so warns only once
        # A pretrained network's tokeniser cannot be shared between threads.
        self._turn = threading.Lock() if model.embedders else nullcontext()
        columns = model.manifest.columns
        row: dict[str, Any] = dict.fromkeys(columns.content) | dict.fromkeys(columns.text, "a text")
        with suppress(ScaledaError):  # a model of vectors or pictures needs real ones
            self.assign(Rows(rows=[row]))

    def assign(self, request: Rows) -> Scores:
        """The scores of the rows. If none of them names a group, each is scored alone."""
        columns, limits = self.loaded.model.manifest.columns, request.model_dump(exclude={"rows"})
        predictor = Predictor(self.loaded.model, self._options(**limits))
        if not request.rows:
            return Scores(pa.table({}), None)
        table = _as_columns(request.rows, columns)
        if columns.image:
            table |= _pictures(table, columns.image)
        group = columns.group or ""
        has_groups = any(match_name(name, list(table)) for name in (group, group.partition(".")[0]))
        with self._turn:
            return score_table(predictor, table, {} if has_groups else {"group": None})


def _as_columns(rows: list[dict[str, Any]], columns: Columns) -> dict[str, Any]:
    """The columns that the model reads, and a few others for a message to suggest."""
    keys = list({key: None for row in rows for key in row})
    wanted = (part for name in columns.required for part in (name, name.partition(".")[0]))
    names = filter(None, [*(match_name(name, keys) for name in wanted), *keys[:20]])
    return {name: [row.get(name) for row in rows] for name in names}


def _pictures(table: dict[str, list[Any]], column: str) -> dict[str, pa.Array]:
    """Pictures come in base 64. A text is never taken for a path, which would open a file here."""
    if not (name := match_name(column, list(table))):
        raise ScaledaError(f"The rows have no column {column!r}.")
    try:
        found = [None if v is None else base64.b64decode(v, validate=True) for v in table[name]]
    except (TypeError, ValueError):
        raise ScaledaError(f"{column!r} must hold each picture's bytes in base 64.") from None
    return {name: pa.array(found, pa.large_binary())}


class _Follower:
    """The version that a reference names. A new one takes over only once it is ready."""

    def __init__(self, reference: str, trust_code: bool) -> None:
        self._open: Callable[[str], LoadedModel] = partial(open_model, trust_code=trust_code)
        self._reference, self._stopped = reference, threading.Event()
        self.served = _Served(self._open(reference))

    @asynccontextmanager
    async def following(self, _: FastAPI) -> AsyncIterator[None]:
        """Watch any alias for as long as the app runs."""
        if (version := self.served.loaded.registered) and version.alias:
            threading.Thread(target=self._follow, daemon=True).start()
        yield
        self._stopped.set()

    def _follow(self) -> None:
        from scaleda.integrations.mlflow.versions import resolve

        problem = ""
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                if (version := resolve(self._reference)).number != self.served.version:
                    self.served = _Served(self._open(version.uri))
                    log.info("Now serving %s.", version.uri)
                problem = ""
            except Exception as error:  # whatever the registry does, requests are answered
                if problem != (problem := str(error)):
                    log.warning("Still serving %s. %s", self.served.loaded.name, problem)


def create_app(
    model: str | os.PathLike[str], *, max_bytes: int = REQUEST_BYTES, trust_code: bool = False
) -> FastAPI:
    """The ASGI app of `scaleda serve`, for a server of your own. Arguments are as for `serve`."""
    follower = _Follower(os.fspath(model), trust_code)
    app = FastAPI(
        title="scaleda",
        version=scaleda.__version__,
        lifespan=follower.following,
        max_body_size=max_bytes,
        redoc_url=None,
    )

    @app.post("/assign", response_model=Answers)
    def assign(request: Rows, raw: Request) -> Response:
        """Give a topic to every item and every group."""
        served = follower.served
        if raw.query_params:
            raise HTTPException(422, "Options stand in the JSON object, beside `rows`.")
        try:
            with in_python_terms():
                scores = served.assign(request)
        except ScaledaError as error:
            raise HTTPException(422, _sendable(str(error))) from None
        items = [] if scores.items is None else scores.items.to_pylist()
        body = to_json({"items": items, "groups": scores.groups.to_pylist()}, inf_nan_mode="null")
        headers = {"Model-Version": served.version}
        return Response(body, headers=headers, media_type="application/json")

    @app.get("/health")
    async def health() -> dict[str, str]:
        """The model and its version: its number in the registry, or else a hash of its files."""
        served = follower.served
        name = served.loaded.folder.name if served.loaded.folder else served.loaded.name
        return {"status": "ok", "model": name, "version": served.version}

    @app.exception_handler(RequestValidationError)
    async def explain(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        advice = 'Send {"rows": [{COLUMN: VALUE}, ...]} as application/json.'
        return JSONResponse({"detail": f"{_sendable(cause)}. {advice}"}, 422)

    return app


def _sendable(message: str) -> str:
    """JSON may bring half of a surrogate pair, which UTF-8 cannot take back."""
    return message.encode(errors="backslashreplace").decode()


def serve(
    model: str | os.PathLike[str],
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    max_bytes: int = REQUEST_BYTES,
    trust_code: bool = False,
) -> None:
    """Answer `POST /assign` and `GET /health`, until the process is stopped.

    Args:
        model: A folder, `models:/NAME/3`, or `models:/NAME@ALIAS`, whose moves it follows.
        host: The address to listen on. The service has no authentication of its own.
        port: The port to listen on; 0 takes a free one.
        max_bytes: A larger request is refused.
        trust_code: Must be true for a model with its own encoder.
    """
    app = create_app(model, max_bytes=max_bytes, trust_code=trust_code)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        log.info(
            "Serving on http://%s:%d. Its API is described at /docs.", *listener.getsockname()[:2]
        )
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
