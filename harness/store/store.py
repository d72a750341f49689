"""The content-keyed store, on a folder or on S3.

    format.json                   the format version
    <kind>/<key>/record.json      written last, so a stage is either whole or absent
    <kind>/<key>/<digest>/...     its files

A remote store is mirrored file by file in a local cache, so readers always get real paths.
"""

import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from filelock import FileLock, Timeout
from pyarrow import fs
from pydantic import ValidationError

from harness.errors import InputError
from harness.store.files import cache_folder, replacing, write_text
from harness.store.metadata import Metadata
from harness.store.records import FORMAT, M, Record, content_key, describe_file, is_bulky

KEY = "[0-9a-f]{24}"
OWN_NAME = "[a-z]+-(?:[0-9a-f]{24}|[0-9a-f]{32})"
"""That of a lock or a temporary file: what it is for, and a key or a UUID."""
_PAUSES = (1, 2, 4, 8, 16, 32)
_MAY_PASS = r"NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|HTTP status 5\d\d"
P = ParamSpec("P")
T = TypeVar("T")


class Damaged(InputError):
    """A stored file is gone, or is not what its record says."""

    def __init__(self, record: Record[Metadata], path: str) -> None:
        super().__init__(f"{path} is missing or damaged. `harness run` computes it again.")
        self.record = record


class Store:
    def __init__(self, uri: str | Path) -> None:
        self.is_remote = "://" in str(uri) and not str(uri).startswith("file://")
        if self.is_remote:
            self.uri = str(uri).rstrip("/")
            try:
                self._fs, self._root = fs.FileSystem.from_uri(self.uri)
            except (ValueError, OSError) as error:
                raise InputError(f"cannot open the store {self.uri}: {error}") from None
            self.local = cache_folder() / "mirrors" / content_key(self.uri)
        else:
            self.local = Path(str(uri).removeprefix("file://")).expanduser().resolve()
            self._fs, self._root = fs.LocalFileSystem(), self.local.as_posix()
            self.uri = str(self.local)
        self._verified: dict[Path, tuple[int, int]] = {}
        self._mirrored: set[Path] = set()

    def exists(self) -> bool:
        """Whether a store is there. One from a later release is refused."""
        marker = self.read_once("format.json")  # A wrong address should be told at once.
        if not marker:
            return False
        try:
            version = int(json.loads(marker)["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f'{self.uri}/format.json is damaged: it should hold {{"format": {FORMAT}}}.'
            ) from None
        if version > FORMAT:
            raise InputError(
                f"the store {self.uri} has format {version}, and this release reads up to "
                f"{FORMAT}. Upgrade robustqa-harness."
            )
        return True

    def create(self) -> "Store":
        if not self.exists():
            self._check_empty()
            self._fs.create_dir(self._root)
            self.write("format.json", json.dumps({"format": FORMAT}))
        return self

    def find(self, kind: str, key: str) -> Record[Any] | None:
        """The stage's record, if it is there and its files, weights aside, are sound."""
        try:
            text = self.read(f"{kind}/{key}/record.json") or b""
            record: Record[Metadata] = Record.model_validate_json(text)
            for name in record.files:
                if not is_bulky(name):
                    self.path(record, name)
        except (ValidationError, Damaged):
            return None
        return record

    def put(
        self,
        kind: str,
        key: str,
        code: str,
        compute: Callable[[Path], M],
        sources: dict[str, str] | None = None,
        earlier_seconds: float = 0,
    ) -> Record[M]:
        """Store what `compute` writes into a folder. Earlier outputs stay, for older reports."""
        scratch = self.local / "scratch"
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch, prefix=f"{kind}-{key}-") as folder:
            began = time.perf_counter()
            metadata = compute(Path(folder))
            seconds = time.perf_counter() - began + earlier_seconds
            files = {path.name: describe_file(path) for path in sorted(Path(folder).iterdir())}
            digest = content_key([metadata.decisive(), {n: f.digest for n, f in files.items()}])
            record: Record[M] = Record(
                kind=kind, key=key, digest=digest, code=code, seconds=seconds, files=files,
                facts=metadata, sources=sources,
            )  # fmt: skip
            for name in files:
                self._keep(Path(folder, name), place(record, name))
        return self.save(record)

    def save(self, record: Record[M]) -> Record[M]:
        self.write(f"{record.kind}/{record.key}/record.json", record.model_dump_json())
        return record

    def path(self, record: Record[Metadata], name: str) -> Path:
        """A local path to one of the record's files, checked against its digest."""
        inside = place(record, name)
        path = self._local(inside)
        if self.is_remote and not self._is_sound(path, record, name):
            with suppress(FileNotFoundError), replacing(path) as draft:
                source = f"{self._root}/{inside}"
                self._patiently(fs.copy_files, source, str(draft), source_filesystem=self._fs)
        if not self._is_sound(path, record, name):
            raise Damaged(record, f"{self.uri}/{inside}")
        return path

    def folder(self, record: Record[Metadata]) -> Path:
        """A local folder with all of the record's files, checked."""
        for name in record.files:
            self.path(record, name)
        return self.local / place(record)

    def is_whole(self, record: Record[Metadata]) -> bool:
        """Whether its weights are sound too."""
        with suppress(Damaged):
            return bool(self.folder(record))
        return False

    def release(self) -> None:
        """Drop the local copies of a remote store's weights, which would pile up on a worker."""
        while self._mirrored:
            self._mirrored.pop().unlink(missing_ok=True)

    def lock(self, kind: str, key: str) -> FileLock:
        """Held while a stage is computed. The system frees it when its holder dies."""
        return FileLock(self.local / "locks" / f"{kind}-{key}")

    def in_use(self) -> bool:
        """Whether a study or a stage holds a lock, as far as this machine can see."""
        try:
            for path in self.local.glob("locks/*"):
                if re.fullmatch(OWN_NAME, path.name):
                    FileLock(path).acquire(timeout=0).lock.release()
        except Timeout:
            return True
        return False

    def read(self, inside: str) -> bytes | None:
        return self._patiently(self.read_once, inside)

    def read_once(self, inside: str) -> bytes | None:
        """Without waiting for an outage to pass."""
        try:
            with self._fs.open_input_stream(f"{self._root}/{inside}", compression=None) as stream:
                return bytes(stream.read())
        except FileNotFoundError:
            return None

    def write(self, inside: str, text: str) -> None:
        def upload() -> None:
            with self._fs.open_output_stream(f"{self._root}/{inside}") as stream:
                stream.write(text.encode())

        if self.is_remote:
            self._patiently(upload)
        else:
            write_text(self.local / inside, text)

    def sizes(self) -> dict[str, int]:
        """The size of each file, by its place in the store."""
        selector = fs.FileSelector(self._root, allow_not_found=True, recursive=True)
        return {
            info.path.removeprefix(f"{self._root}/"): info.size
            for info in self._fs.get_file_info(selector)
            if info.is_file
        }

    def delete(self, inside: str) -> None:
        """Remove a file or a folder, if it is there."""
        target = f"{self._root}/{inside}"
        with suppress(FileNotFoundError):
            is_folder = (
                self._patiently(self._fs.get_file_info, target).type == fs.FileType.Directory
            )
            self._patiently(self._fs.delete_dir if is_folder else self._fs.delete_file, target)
        if self.is_remote:
            shutil.rmtree(self.local / inside, ignore_errors=True)

    def _patiently(self, request: Callable[P, T], *given: P.args, **named: P.kwargs) -> T:
        """Outlasts a short outage of S3."""
        for pause in _PAUSES if self.is_remote else ():
            try:
                return request(*given, **named)
            except OSError as error:
                if not re.search(_MAY_PASS, str(error)):
                    raise
                time.sleep(pause)
        return request(*given, **named)

    def _check_empty(self) -> None:
        if self._fs.get_file_info(self._root).is_file:
            raise InputError(f"the store {self.uri} is a file.")
        found = self._fs.get_file_info(fs.FileSelector(self._root, allow_not_found=True))
        names = (info.base_name for info in found if info.base_name != "lost+found")
        # Another command may have made the store meanwhile.
        if (others := sorted(n for n in names if not n.startswith("."))) and not self.exists():
            raise InputError(
                f"{self.uri} is not a store, and is not empty: it holds {others[0]}. Give --store "
                "a folder of its own."
            )

    def _local(self, inside: str) -> Path:
        if self.is_remote and inside.endswith(("/weights.safetensors", "/state.pt")):
            self._mirrored.add(self.local / inside)
        return self.local / inside

    def _keep(self, source: Path, inside: str) -> None:
        if self.is_remote:
            target = f"{self._root}/{inside}"
            self._patiently(fs.copy_files, str(source), target, destination_filesystem=self._fs)
        kept = self._local(inside)
        kept.parent.mkdir(parents=True, exist_ok=True)
        # safetensors writes owner-only files; colleagues who share the store need to read them.
        source.chmod(kept.parent.stat().st_mode & 0o666)
        source.replace(kept)

    def _is_sound(self, path: Path, record: Record[Metadata], name: str) -> bool:
        try:
            stat = path.stat()
        except FileNotFoundError:
            return False
        version = (stat.st_size, stat.st_mtime_ns)
        if self._verified.get(path) != version:
            if describe_file(path) != record.files[name]:
                return False
            self._verified[path] = version
        return True


def place(record: Record[Metadata], name: str = "") -> str:
    """Where one of a record's files, or their folder, lies within the store."""
    return f"{record.kind}/{record.key}/{record.digest}/{name}".rstrip("/")
