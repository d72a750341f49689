"""A Ray of our own on this machine, which leaves nothing behind however the driver ends.

It starts in a process and a session of its own. So it gets ready while the driver prepares the
data, and a signal to the driver's group, as from `timeout`, does not end it at once.
"""

import gc
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "PYTHONBREAKPOINT": "",  # Ray sets its own debugger for good, unless this is put back.
}
_LONGEST_RAY_FOLDER = 43  # Its sockets' paths have a limit.
_ERRORS = "errors.txt"


def local_environment(home: Path) -> dict[str, str]:
    """Ray processes that start with it contact nothing outside this machine."""
    # Unless this file is in its HOME, Ray asks the clouds' metadata addresses who hosts it.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return QUIET | {
        "HOME": str(home),
        "HARNESS_USER_HOME": str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),  # Where `pip install --user` put things.
        # Unless this is off, it listens on the address that faces the internet.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",  # It keeps the machine's other users out.
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def restore_home() -> None:
    """In one of its workers: go back to the user's own caches and credentials."""
    if home := os.environ.get("HARNESS_USER_HOME"):
        os.environ["HOME"] = home


@dataclass(frozen=True)
class PrivateRay:
    environment: dict[str, str]
    _keeper: subprocess.Popen[str]

    def address(self) -> str:
        """Waits until it is up."""
        assert self._keeper.stdout
        if address := self._keeper.stdout.readline().strip():
            return address
        errors = Path(self.environment["HOME"], _ERRORS).read_text(errors="replace")
        raise OSError(f"Ray did not start: {errors.strip()[-500:]}")


@contextmanager
def private_ray(workers: int, gpus: int, preload: bool) -> Iterator[PrivateRay]:
    """Ray starts a worker for each CPU that it is told of, so it is told of `workers`.

    With `preload`, each imports the libraries before it has a run.
    """
    roomy = len(tempfile.gettempdir()) + len("/rqa-12345678/ray") <= _LONGEST_RAY_FOLDER
    home = Path(tempfile.mkdtemp(prefix="rqa-", dir=None if roomy else "/tmp")).resolve()
    variables = local_environment(home)
    # A worker that preloads must find the very package that the driver runs.
    search_path = {"PYTHONPATH": os.pathsep.join(str(Path(p).absolute()) for p in sys.path)}
    command = [sys.executable, "-P", __file__, str(workers), str(gpus), str(int(preload))]
    with (
        (home / _ERRORS).open("w") as errors,
        subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | variables | search_path,
            start_new_session=True,
        ) as keeper,
    ):
        yield PrivateRay(variables, keeper)


def _start(workers: int, gpus: int, preload: int) -> None:
    with os.fdopen(os.dup(1), "w") as driver:
        os.dup2(2, 1)
        from ray._private.node import Node
        from ray._private.parameter import RayParams

        class WithoutDashboard(Node):
            def start_api_server(self, **_: object) -> None:
                pass

        # `ray.init` would first wait for a dashboard, an autoscaler and a log monitor.
        settings: dict[str, Any] = {
            "num_cpus": workers,
            "num_gpus": gpus,
            "no_monitor": True,
            "include_log_monitor": False,
            "include_dashboard": False,
            "object_store_memory": 200 << 20,
            "temp_dir": str(Path.home() / "ray"),
            "_system_config": {
                "enable_worker_prestart": True,
                "prestart_worker_first_driver": False,
                # Else a waiting worker is ended as soon as Tune reserves a CPU for its trial.
                "num_workers_soft_limit": workers,
                "preload_python_modules": ["harness.engine.preload"] * preload,
            },
        }
        node = WithoutDashboard(RayParams(**settings), head=True, shutdown_at_exit=False)
        print(node.gcs_address, file=driver)
    threading.Event().wait()  # Ray's processes end with the thread that started them.


def _belongs(process: psutil.Process, home: str) -> bool:
    # Those that rename themselves overwrite their environment, but they log into the folder.
    if process.name().startswith("ray::"):
        return any(file.path.startswith(f"{home}/") for file in process.open_files())
    return process.pid != os.getpid() and process.environ().get("HOME") == home


def _keep() -> None:
    """Until the driver's end of the standard input closes."""
    gc.disable()
    home = str(Path.home())
    threading.Thread(target=_start, args=[*map(int, sys.argv[1:])], daemon=True).start()
    sys.stdin.read()
    for _ in range(2):  # Ray may have been starting another process meanwhile.
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if _belongs(process, home):
                    process.kill()
    shutil.rmtree(home, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    _keep()
