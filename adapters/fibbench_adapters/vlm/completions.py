"""Reading the response of a chat completions server."""

from __future__ import annotations

from pydantic import BaseModel, Field, ValidationError

from fibbench import Failure, Reply

NO_COMPLETION = Failure("the server's reply holds no completion", transient=True)


class _Part(BaseModel):
    """One part of a message's content. Types other than text and refusal hold reasoning or media."""

    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(BaseModel):
    """What the model said."""

    content: str | list[_Part] | None = None
    refusal: str | None = None

    @property
    def parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else [_Part(text=self.content)]


class _Choice(BaseModel):
    """One of a completion's replies."""

    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    """The tokens that the request is billed for."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    """The fields of a response that are read."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def read_completion(body: bytes) -> Reply | Failure:
    """Read the first reply of a response, without any reasoning that the server keeps apart."""
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        return NO_COMPLETION
    choice, usage = completion.choices[0], completion.usage or _Usage()
    if (ending := choice.finish_reason) in ("content_filter", "abort", "error"):
        return Failure(f"the server broke off its reply ({ending})", transient=ending != "content_filter")
    parts = choice.message.parts
    refusal = choice.message.refusal or "".join(part.refusal or "" for part in parts)
    text = "".join(part.text or "" for part in parts if part.type in ("text", "output_text"))
    return Reply(
        "" if refusal else text.strip(),
        cut_off=ending == "length",
        refusal=refusal or None,
        prompt_tokens=usage.prompt_tokens,
        reply_tokens=usage.completion_tokens,
    )
