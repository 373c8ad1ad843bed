"""The `openai` back end: any server that speaks the chat completions API."""

from __future__ import annotations

import base64
import io
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai
from PIL import Image
from pydantic import BaseModel, Field, ValidationError

from fibbench import Failure, InputError, Reply, RunError
from fibbench_adapters.vlm.prompts import ClipPrompts, Prompt, candidates_by_spelling
from fibbench_adapters.vlm.quoted_keys import without_key
from fibbench_adapters.vlm.server import Server

_REFUSED = (400, 413, 422)
_MOST_FAILURES_IN_A_ROW = 64
_MOST_READ, _MOST_SHOWN = 20_000, 300
# No model says this by itself, so hearing it shows that the server applies the constraint.
_PROBE_WORD = "quillwort"


class _Message(BaseModel):
    """The part of a server's message that is read."""

    content: str | None = None


class _Choice(BaseModel):
    """One of a completion's replies."""

    message: _Message
    finish_reason: str | None = None


class _Completion(BaseModel):
    """The part of a server's response that is read."""

    choices: list[_Choice] = Field(min_length=1)


class _RefusedError(Exception):
    """The server understood the request, and will never take it."""


class OpenAiBackend:
    """Sends prompts to an OpenAI-compatible server, several at a time."""

    def __init__(self, server: Server, concurrency: int) -> None:
        self._server, self._concurrency = server, concurrency
        if not (server.key.isascii() and server.key.isprintable()):
            raise InputError(f"{server.key_variable} holds characters that no key has. Set it again.")
        # The client retries time-outs, lost connections, 408, 409, 429 and 5xx, and obeys Retry-After.
        self._client = openai.OpenAI(
            base_url=server.base_url,
            api_key=server.key or "none",
            timeout=server.timeout,
            max_retries=server.retries,
        )
        self._has_answered = False
        self._constrains = False
        self._failures_in_a_row: list[Failure] = []

    def choose(self, clips: Sequence[ClipPrompts], candidates: Sequence[str]) -> list[Reply | Failure]:
        """Return one reply a prompt, constrained to the candidates."""
        self._check_alive()
        if failure := self._check_constraint():
            return self._noted([failure for clip in clips for _ in clip.prompts])
        meant = candidates_by_spelling(candidates)
        return [
            Reply(meant.get(reply.text, reply.text), reply.cut_off) if isinstance(reply, Reply) else reply
            for reply in self._noted(self._ask_all(clips, list(meant)))
        ]

    def generate(self, clips: Sequence[ClipPrompts]) -> list[Reply | Failure]:
        """Return one free reply a prompt."""
        self._check_alive()
        return self._noted(self._ask_all(clips, []))

    def _noted(self, replies: list[Reply | Failure]) -> list[Reply | Failure]:
        for reply in replies:
            if isinstance(reply, Failure):
                self._failures_in_a_row.append(reply)
            else:
                self._failures_in_a_row.clear()
        return replies

    def _check_alive(self) -> None:
        """Retrying every request of a large dataset on a dead server would take hours."""
        if len(failures := self._failures_in_a_row) >= _MOST_FAILURES_IN_A_ROW:
            raise RunError(
                f"The last {len(failures):,} requests to {self._server.base_url} all failed: "
                f"{failures[-1].reason}.\nRun the command again when the server is well."
            )

    def _check_constraint(self) -> Failure | None:
        """Some servers refuse `structured_outputs`, and others ignore it without a word."""
        if self._constrains:
            return None
        probe = Prompt("Say one word.", 16)
        try:
            reply = self._ask(probe, [], [_PROBE_WORD])
        except _RefusedError as refusal:
            try:
                self._ask(probe, [], [])
            except _RefusedError as other:
                raise self._refusal(other) from None
            cause = f"refuses decoding that is constrained to the answer list ({refusal})"
        else:
            if isinstance(reply, Failure):
                return reply
            self._constrains = reply.text == _PROBE_WORD
            cause = "does not keep to the answer list when it is told to"
        if self._constrains:
            return None
        raise InputError(f"The server at {self._server.base_url} {cause}.\nRun with --protocol generate.")

    def _ask_all(self, clips: Sequence[ClipPrompts], choices: list[str]) -> list[Reply | Failure]:
        ended = threading.Event()

        def ask(prompt: Prompt, images: list[dict[str, Any]]) -> Reply | Failure:
            if ended.is_set():
                return Failure("not sent")
            try:
                return self._ask(prompt, images, choices)
            except _RefusedError as refusal:
                if self._takes_simplest_request(images):
                    return Failure(str(refusal))
                ended.set()
                raise self._refusal(refusal) from None
            except InputError:
                ended.set()
                raise

        pool = ThreadPoolExecutor(self._concurrency)
        try:
            encoded = ((clip, [_image_part(image) for image in clip.images]) for clip in clips)
            asked = [pool.submit(ask, prompt, images) for clip, images in encoded for prompt in clip.prompts]
            return [reply.result() for reply in asked]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _takes_simplest_request(self, images: list[dict[str, Any]]) -> bool:
        """Whether a refusal was about one question or frame, and not about every request of this shape."""
        blank = _image_part(Image.new("RGB", (64, 64)))
        try:
            self._ask(Prompt("Say one word.", 16), [blank] * len(images), [])
        except _RefusedError:
            return False
        return True

    def _ask(self, prompt: Prompt, images: list[dict[str, Any]], choices: list[str]) -> Reply | Failure:
        body = {"temperature": 0, "max_tokens": prompt.max_tokens}
        extra = dict(self._server.extra_body)
        if choices:
            body["max_tokens"] = max(len(choice.encode()) for choice in choices) + 1
            extra["structured_outputs"] = {"choice": choices}
        if "max_completion_tokens" in extra:  # servers that want this name refuse the older one
            del body["max_tokens"]
        request = {
            "model": self._server.model,
            "messages": prompt.messages(images),
            **body,
            "extra_body": extra,
        }
        reply = self._post(request)
        # An empty reply is more often a hiccup than the model's answer, which would come again.
        if self._server.retries and reply in (Reply(""), _NO_COMPLETION):
            return self._post(request)
        return reply

    def _post(self, request: dict[str, Any]) -> Reply | Failure:
        try:
            response = self._client.chat.completions.with_raw_response.create(**request)
        except openai.APITimeoutError:
            return Failure(f"the server sent no reply within {self._server.timeout:g} seconds (-M timeout)")
        except openai.APIConnectionError as error:
            cause = self._shown(str(error.__cause__ or error))
            if self._has_answered or "Connect" not in type(error.__cause__).__name__:
                return Failure(f"the connection to the server failed ({cause})")
            raise InputError(
                f"No server answers at {self._server.base_url} ({cause}). Start it, or check -M base_url."
            ) from None
        except openai.APIStatusError as error:
            return self._failure(error)
        self._has_answered = True
        return _read(response.http_response.content)

    def _failure(self, error: openai.APIStatusError) -> Failure:
        """Of a request that another run may get through. Anything else is raised."""
        server, status = self._server, error.status_code
        said = f"HTTP {status}: {self._shown(error.response.text)}"
        if status in _REFUSED:
            raise _RefusedError(said) from None
        if status in (401, 403):
            raise InputError(
                f"The server at {server.base_url} does not accept the key ({said}).\n"
                f"Put a valid one in the environment variable {server.key_variable}."
            ) from None
        if status in (404, 405) and not self._has_answered:
            raise InputError(
                f"The server at {server.base_url} does not know the address or the model {server.model} "
                f"({said}).\nCheck -M checkpoint, and -M base_url, which usually ends in /v1."
            ) from None
        return Failure(said)

    def _refusal(self, refusal: _RefusedError) -> InputError:
        return InputError(
            f"The server at {self._server.base_url} refuses the requests for {self._server.model} "
            f"({refusal}).\nCheck the model's name (-M checkpoint), and that it takes this many --frames."
        )

    def _shown(self, text: str) -> str:
        """The start of a server's message, on one line and without the key."""
        return without_key(" ".join(text[:_MOST_READ].split()), self._server.key)[:_MOST_SHOWN]


_NO_COMPLETION = Failure("the server's reply holds no completion")


def _read(body: bytes) -> Reply | Failure:
    try:
        choice = _Completion.model_validate_json(body).choices[0]
    except ValidationError:
        return _NO_COMPLETION
    if choice.finish_reason in ("content_filter", "abort", "error"):
        return Failure(f"the server broke off its reply ({choice.finish_reason})")
    return Reply((choice.message.content or "").strip(), cut_off=choice.finish_reason == "length")


def _image_part(image: Image.Image) -> dict[str, Any]:
    """As PNG, so that a served model sees the very pixels that a local one does."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1)
    url = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}
