"""Where a study's W&B runs go, and which of them are there already."""

import json
import os
import shlex
import shutil
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.store.entries import Manifest
from harness.store.files import drop_torn_line

if TYPE_CHECKING:
    import wandb

_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "init_timeout": 30,
    "finish_timeout": 120,
    "finish_timeout_raises": True,
    # The Stop button would interrupt the whole study.
    "stop_fn": lambda: None,
    # These would describe the driver, which does none of a run's work.
    "sagemaker_disable": True,
    "disable_git": True,
    "save_code": False,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}
_MOST_IDS = 1000


class Destination:
    """A W&B run has a key. Its id is that, with a number once earlier ids are used up.

    `wandb/sent.jsonl` remembers what went where.
    """

    def __init__(
        self,
        manifest: Manifest,
        folder: Path,
        target: Mapping[str, str | None],
        say: Callable[[str], None],
    ) -> None:
        """`target` holds `project`, `entity` and `mode`."""
        # W&B reports its own errors and usage to its makers, even offline, unless told not to.
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        self.manifest, self.folder, self._say = manifest, folder.resolve(), say
        self.name, self.entity = str(target["project"]), target.get("entity")
        self._wants_online = target.get("mode") != "offline"
        self._journal = self.folder / "wandb" / "sent.jsonl"
        self._ids: dict[str, str] = {}

    @cached_property
    def online(self) -> bool:
        if not self._wants_online or os.environ.get("WANDB_MODE") in ("offline", "disabled"):
            return False
        import wandb

        if wandb.login(prompt=False, verify=False):
            return True
        self._say("W&B has no API key, so runs are logged offline.")
        return False

    @cached_property
    def owner(self) -> str:
        import wandb

        return str(self.entity or wandb.Api().default_entity)

    @property
    def command(self) -> str:
        """What sends everything that the project lacks."""
        words = ["harness", "wandb", str(self.folder)]
        named = self.manifest.wandb or {}
        for option, value in {"project": self.name, "entity": self.entity}.items():
            if value is not None and value != named.get(option):
                words += f"--{option}", value
        return shlex.join(words)

    @property
    def offline_advice(self) -> str:
        return (
            f"W&B's offline files are in {self.folder / 'wandb'}. To send them and make the "
            f"dashboard: `wandb login`, then `{self.command}`."
        )

    def has(self, key: str, digest: str) -> bool:
        """Whether the run is there whole, with these results."""
        if not self.online:
            return self.recall(key) == digest
        for run_id, run in self._remote.items():
            if run_id.startswith(key) and run.summary_metrics.get("digest") == digest:
                self._ids[key] = run_id
                self._drop_offline(key)
                return True
        # A list from the server can lag behind what has just been sent.
        return key in self._ids and self.recall(key) == digest

    def start(self, key: str, name: str, job: str, config: dict[str, object]) -> "wandb.Run":
        """A run that was cut short is resumed. One that ended, or was deleted, has used its id."""
        import wandb

        self.remember(key, "")
        # An offline run cannot be resumed, so its earlier files would be synced as a duplicate.
        self._drop_offline(key)
        used = {i for i, run in self._remote.items() if "digest" in run.summary_metrics}
        used.update(filter(None, [self._ids.get(key)]))
        for attempt in range(_MOST_IDS):
            run_id = f"{key}-{attempt}" if attempt else key
            is_deleted = self.recall(f"{run_id} started") and run_id not in self._remote
            if self.online and (run_id in used or is_deleted):
                continue
            try:
                run = wandb.init(
                    project=self.name,
                    entity=self.entity,
                    dir=self.folder,
                    id=run_id,
                    name=name,
                    group=self.manifest.name,
                    job_type=job[:64],  # The longest that W&B takes.
                    config=config | {"study": self.manifest.name, "current": True},
                    mode="online" if self.online else "offline",
                    resume="allow" if self.online else None,
                    reinit="create_new",
                    settings=wandb.Settings(**_SETTINGS),
                )
            except wandb.Error as error:
                if "deleted" in str(error):
                    continue
                raise
            self._ids[key] = run_id
            if self.online:
                self.remember(f"{run_id} started", "yes")
            return run
        raise wandb.Error(f"every id of {name} has been deleted.")

    def keep_only(self, keys: Collection[str]) -> None:
        """Take the study's other runs off its dashboard. Nothing is deleted from the server."""
        for folder in self.folder.glob("wandb/offline-run-*"):
            if (key := folder.name.rpartition("-")[2]) not in keys:
                self._drop_offline(key)
                self.remember(key, "")
        current = {self._ids.get(key) for key in keys}
        for run_id, run in self._remote.items():
            if run.config.get("current") != (run_id in current):
                run.config["current"] = run_id in current
                run.update()

    def recall(self, what: str) -> str | None:
        """The value last remembered for this project. What is online need not be kept offline."""
        places = [True] if self.online else [False, True]
        values = (self._sent.get((self.entity, self.name, online, what)) for online in places)
        return next(filter(None, values), None)

    def remember(self, what: str, value: str) -> None:
        key = self.entity, self.name, self.online, what
        self._sent[key] = value
        self._journal.parent.mkdir(exist_ok=True)
        with self._journal.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps([*key, value]) + "\n")

    @cached_property
    def _sent(self) -> dict[tuple[object, ...], str]:
        drop_torn_line(self._journal)
        lines = self._journal.read_bytes().splitlines() if self._journal.exists() else []
        return {tuple(key): value for *key, value in map(json.loads, lines)}

    @cached_property
    def _remote(self) -> dict[str, Any]:
        """By id, the runs of any study of this name that the server had when it was first asked."""
        if not self.online:
            return {}
        import wandb

        path, name = f"{self.owner}/{self.name}", self.manifest.name
        try:
            runs = list(wandb.Api().runs(path, {"group": name}, per_page=200, lazy=False))
        except ValueError:  # The project is new.
            return {}
        return {run.id: run for run in runs if run.config.get("study") == name}

    def _drop_offline(self, key: str) -> None:
        for earlier in self.folder.glob(f"wandb/offline-run-*-{key}"):
            shutil.rmtree(earlier)
