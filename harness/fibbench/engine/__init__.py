"""The one loop, from requests to cached outputs."""

from fibbench.engine.driver import Engine
from fibbench.engine.models import Model, open_model
from fibbench.engine.outputs import Outputs
from fibbench.engine.requests import Request, View

__all__ = ["Engine", "Model", "Outputs", "Request", "View", "open_model"]
