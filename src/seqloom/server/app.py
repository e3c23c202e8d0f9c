"""The HTTP routes, for a model or for word vectors."""

import base64
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, ConfigDict, Field

from seqloom import __version__
from seqloom.config import SearchConfig
from seqloom.errors import SeqloomError
from seqloom.limits import MAX_LINE_CHARACTERS, MAX_REQUEST_BEAM, MAX_REQUEST_INPUTS
from seqloom.report.page import render_page
from seqloom.server.answering import predict_texts, predict_uploads
from seqloom.server.batcher import Batcher
from seqloom.server.middleware import RequestLimitMiddleware
from seqloom.tasks.predictor import PredictOptions, Predictor, SearchPredictor
from seqloom.vectors import Vectors

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_MAX_NEIGHBOURS = 1_000

Width = Annotated[int, Field(ge=1, le=MAX_REQUEST_BEAM)]
Word = Annotated[str, Field(min_length=1, max_length=MAX_LINE_CHARACTERS)]


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    inputs: list[str] = Field(
        max_length=MAX_REQUEST_INPUTS,
        description="Texts or, for a model of sound or images, the contents of files in base64.",
    )
    beam: Width | None = None
    alpha: float | None = None
    nbest: Width = 1
    attention: bool = False


class PredictResponse(BaseModel):
    results: list[dict[str, Any]] = Field(description="For each input, what predict --json prints.")


class VectorRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    words: list[Word] = Field(
        min_length=1, max_length=3, description="One word, or three: a is to b as c is to what?"
    )
    top: int = Field(10, ge=1, le=_MAX_NEIGHBOURS)


class VectorResponse(BaseModel):
    neighbours: list[tuple[str, float]]


def create_app(
    model: Predictor[Any, Any] | Vectors,
    name: str = "seqloom",
    *,
    hosts: Sequence[str] = LOOPBACK,
    beam: int | None = None,
    alpha: float | None = None,
) -> FastAPI:
    """Return the ASGI application for a model from `seqloom.load`, or for `Vectors`.

    Args:
        hosts: The allowed Host headers, or "*". Others are rejected, to prevent DNS rebinding.
        beam: The default beam width of a request; likewise `alpha`.
    """
    # FastAPI's own pages of documentation would load scripts from other sites.
    app = FastAPI(title=name, version=__version__, docs_url=None, redoc_url=None)
    app.add_middleware(RequestLimitMiddleware)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts)
    if isinstance(model, Vectors):
        facts: dict[str, Any] = {"task": "vectors"}
        _add_vector_route(app, model)
    else:
        overrides = {"beam": beam, "alpha": alpha}
        defaults = {option: value for option, value in overrides.items() if value is not None}
        facts = _describe_model(model, beam, alpha)
        _add_model_route(app, model, defaults)
    page = render_page("serve.html", "serve.js", title=name, facts=facts)

    @app.exception_handler(SeqloomError)
    async def handle_user_error(request: Request, error: SeqloomError) -> Response:
        return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 422)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_request(request: Request, error: RequestValidationError) -> Response:
        errors = (
            f"{'.'.join(map(str, item['loc']))}: {item['msg']}." for item in error.errors()[:5]
        )
        return await handle_user_error(request, SeqloomError(" ".join(errors)))

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    async def get_page() -> str:
        return page

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok", "task": facts["task"]}

    return app


def _describe_model(
    model: Predictor[Any, Any], beam: int | None, alpha: float | None
) -> dict[str, Any]:
    """Return the metadata of `model` that the page renders."""
    search = (
        model.resolve_search_config(beam, alpha)
        if isinstance(model, SearchPredictor)
        else SearchConfig()
    )
    return {
        "task": model.task,
        "noun": model.modality.noun if model.modality else None,
        "options": sorted(model.supported_options),
        "beam": min(search.beam, MAX_REQUEST_BEAM),
        "widest": MAX_REQUEST_BEAM,
        "alpha": search.alpha,
    }


def _add_model_route(app: FastAPI, model: Predictor[Any, Any], defaults: dict[str, Any]) -> None:
    batcher = Batcher(partial(predict_uploads if model.modality else predict_texts, model))

    @app.post("/predict", response_model=PredictResponse)
    async def predict(request: PredictRequest) -> Response:
        values = defaults | request.model_dump(exclude={"inputs"}, exclude_none=True)
        options = PredictOptions(json=True, strict=True, **values)
        model.validate_options(options)
        inputs = list(map(_decode_upload if model.modality else _validate_text, request.inputs))
        records = ",".join(await batcher.submit(inputs, options))
        return Response(f'{{"results":[{records}]}}', media_type="application/json")


def _add_vector_route(app: FastAPI, vectors: Vectors) -> None:
    def run_queries(queries: list[list[str]], options: tuple[int, int]) -> list[Any]:
        word_count, top = options
        if word_count == 1:
            return vectors.similar_batch([word for (word,) in queries], top)
        return vectors.analogy_batch(queries, top)

    batcher = Batcher(run_queries)

    @app.post("/predict")
    async def predict(query: VectorRequest) -> VectorResponse:
        words = list(map(_validate_text, query.words))
        (neighbours,) = await batcher.submit([words], (len(words), query.top))
        return VectorResponse(neighbours=neighbours)


def _decode_upload(text: str) -> bytes:
    try:
        return base64.b64decode(text.replace("\n", ""), validate=True)
    except ValueError as error:
        raise SeqloomError("An input is a file's content in base64, not its name.") from error


def _validate_text(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise SeqloomError("An input holds half of a surrogate pair, which is not text.") from error
    return text
