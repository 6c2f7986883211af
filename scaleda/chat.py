"""A client for one OpenAI-compatible server, which talks to no other host."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

import urllib3
from pydantic import BaseModel, Field, ValidationError
from urllib3.exceptions import HTTPError, LocationParseError, MaxRetryError
from urllib3.util import Url, parse_url

from scaleda.errors import ScaledaError

KEY_VARIABLE = "SCALEDA_LLM_KEY"
_PATH = "/chat/completions"
_MOST_BYTES, _QUOTED_CHARACTERS = 1 << 20, 300
_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}')  # with no other inside it
_OF_ONE_PROMPT = 400, 413, 422
_TIMEOUT = urllib3.Timeout(connect=10, read=300)  # a large model on a CPU is slow
_POOL = urllib3.PoolManager(maxsize=64)
_RETRIES = urllib3.Retry(
    total=5,
    connect=2,
    read=2,
    other=0,
    allowed_methods=None,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.5,
    retry_after_max=60,
    raise_on_status=False,
)


class RefusedPromptError(ScaledaError):
    """The server refuses one prompt, as a content filter does, and may well take the next."""


class _Message(BaseModel):
    content: str


class _Choice(BaseModel):
    message: _Message


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


@dataclass(frozen=True)
class ChatServer:
    """A language model called `llm`, at the address of a server's chat completions."""

    address: Url
    llm: str
    key: str = field(repr=False)

    @classmethod
    def at(cls, endpoint: str, llm: str) -> "ChatServer":
        """Check an endpoint such as `http://localhost:8000/v1`. Nothing is sent yet."""
        try:
            url = parse_url(endpoint)
        except LocationParseError:
            url = Url()
        if url.scheme not in ("http", "https") or not url.host:
            raise ScaledaError("The endpoint must be a URL such as http://localhost:8000/v1.")
        if url.auth:
            raise ScaledaError(f"Give the key in the variable {KEY_VARIABLE}, not in the endpoint.")
        if not llm.strip():
            raise ScaledaError("Name the language model that the server is to use.")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ScaledaError(f"{KEY_VARIABLE} holds characters that no key has.")
        path = (url.path or "").rstrip("/") or "/v1"
        return cls(url._replace(path=path.removesuffix(_PATH) + _PATH), llm.strip(), key)

    def __str__(self) -> str:
        return str(self.address._replace(query=None, fragment=None))  # those may hold a key

    def ask(self, instruction: str, data: str, **options: Any) -> str:
        """The text of the answer; empty if the reply is no chat completion. `options` are further
        fields of the request.

        Rate limits and passing failures are retried. Any other failure is a `ScaledaError`.
        """
        messages = [{"role": "system", "content": instruction}, {"role": "user", "content": data}]
        try:
            with _POOL.request(
                "POST",
                str(self.address),
                json={"model": self.llm, "messages": messages} | options,
                headers={"Authorization": f"Bearer {self.key}"} if self.key else None,
                timeout=_TIMEOUT,
                retries=_RETRIES,
                redirect=False,
                preload_content=False,
            ) as response:
                body = response.read(_MOST_BYTES)
        except HTTPError as error:
            cause = error.reason if isinstance(error, MaxRetryError) else error
            raise ScaledaError(f"{self} gave no answer: {cause}") from None
        if response.status != 200:
            kind = RefusedPromptError if response.status in _OF_ONE_PROMPT else ScaledaError
            raise kind(self._refusal(response, body))
        try:
            return _Completion.model_validate_json(body).choices[0].message.content
        except ValidationError:
            return ""

    def _refusal(self, response: urllib3.BaseHTTPResponse, body: bytes) -> str:
        said = " ".join(body.decode(errors="replace").split())
        advice = {
            401: f"Give a valid key in the variable {KEY_VARIABLE}.",
            403: f"Give a valid key in the variable {KEY_VARIABLE}.",
            404: "Check the endpoint and the name of the language model.",
            429: "Its rate limit is reached, so try again later.",
        }.get(response.status, "")
        if target := response.get_redirect_location():
            said, advice = target, "Redirects are not followed. If you trust it, name that one."
        said = (said.replace(self.key, "***") if self.key else said)[:_QUOTED_CHARACTERS]
        return f"{self} answered with status {response.status}: {said!r}. {advice}".strip()


def last_object(reply: str) -> str:
    """The last JSON object in a reply, if any. Models may think aloud, or add a code fence."""
    return "".join(_OBJECT.findall(reply)[-1:])
