"""Training methods, one file a family. A plug-in needs only the names exported here."""

from harness.methods.base import Losses, Method, Setup
from harness.settings import setting

__all__ = ["Losses", "Method", "Setup", "setting"]
