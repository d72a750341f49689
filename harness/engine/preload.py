"""Ray imports this in a new worker, which then has its libraries by the time of its first run."""

from importlib import import_module

from harness.collector import collect_seldom
from harness.engine.private_ray import restore_home

restore_home()
collect_seldom()
import_module("harness.engine.ray_executor")
import_module("transformers.modeling_utils")
