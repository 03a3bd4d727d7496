"""The exact tools. Importing this package registers them all."""

from . import lookup, nearness, routing, selection, sight, sites
from .atlas import Atlas
from .registry import TOOLS, ToolError, call, run_requests

__all__ = [
    "TOOLS",
    "Atlas",
    "ToolError",
    "call",
    "lookup",
    "nearness",
    "routing",
    "run_requests",
    "selection",
    "sight",
    "sites",
]
