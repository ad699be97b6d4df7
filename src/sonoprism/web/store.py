"""The server's one folder, which holds uploads and results, and nothing for long."""

import secrets
import shutil
import time
import zipfile
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import quote


class Store:
    def __init__(self, root: Path) -> None:
        self.uploads, self.results, self.archives = (
            root.resolve() / name for name in ("uploads", "results", "archives")
        )
        for folder in (self.uploads, self.results, self.archives):
            folder.mkdir()

    def new_result(self) -> Path:
        """A folder whose name can't be guessed, which is what keeps it from other visitors."""
        (folder := self.results / secrets.token_hex(16)).mkdir()
        return folder

    def url(self, path: Path) -> str:
        return f"/results/{quote(path.relative_to(self.results).as_posix())}"

    def is_upload(self, path: object) -> bool:
        try:
            return isinstance(path, str) and self.uploads in Path(path).resolve().parents
        except OSError, ValueError:
            return False

    def archive(self, name: str) -> Path | None:
        """A ZIP file of a result, less its hidden files. It is made on request, as it doubles the space."""
        folder = next((folder for folder in self.results.iterdir() if folder.name == name), None)
        if folder is None:
            return None
        if not (path := self.archives / name).exists():
            with (
                NamedTemporaryFile(dir=self.archives, delete=False) as file,
                zipfile.ZipFile(file, "w") as zip,
            ):
                for member in sorted(folder.glob("[!.]*")):
                    zip.write(member, member.name)
            Path(file.name).replace(path)
        return path

    def remove(self, result: Path) -> None:
        shutil.rmtree(result, ignore_errors=True)
        with suppress(OSError):
            (self.archives / result.name).unlink()

    def sweep(self, seconds: float) -> None:
        """Remove what has not changed for `seconds`."""
        for folder in (self.uploads, self.results, self.archives):
            for path in folder.iterdir():
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > seconds:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()
