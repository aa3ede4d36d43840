"""`RunMedia`, which takes a live run's media to the log folder."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

from agentic._settings import Settings
from agentic._store.media_folder import MediaFolder, hashes_in
from agentic._values.media import Media, offers
from agentic_exporters.support import disk
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_MAX_WAITING_BYTES = 8 << 20


class RunMedia:
    """The `MediaKeeper` of one live run. Media wait in memory until the journal writes a line. Any thread may call it.

    `run_file` returns the path of the run's `.jsonl`, or None until the root has started. `lock` is the lock of
    the run's files.
    """

    def __init__(
        self, settings: Settings, is_saved: bool, run_file: Callable[[], str | None], lock: threading.RLock
    ) -> None:
        self.is_saved = is_saved
        self.stays_in_memory = False
        """Whether a run that isn't saved holds its media, so that a test can save the run with them."""
        self.size = 0
        """The bytes of the media that the run keeps."""
        self.waiting: dict[str, Media | None] = {}
        """What is yet to be written, by hash. None stands for a file that an earlier run may have written."""
        self._settings = settings
        self._run_file = run_file
        self._lock = lock
        self._waiting_bytes = 0
        self._kept: set[str] = set()
        self._listed: set[str] = set()  # in the run's list on disk
        self._withheld: set[str] = set()

    @property
    def folder(self) -> MediaFolder:
        return MediaFolder(os.fspath(self._settings.log_dir))

    def keep(self, media: Media) -> None:
        """Keep media that a saved value refers to, unless the run has reached `max_media_bytes`."""
        if not (self.is_saved or self.stays_in_memory):
            return
        if media.sha256 in self._kept or media.sha256 in self._withheld:
            return
        if self.size + media.size > self._settings.max_media_bytes:
            warn_once("max_media_bytes", "a run has more media than max_media_bytes: only hashes are kept of the rest")
            return
        self.waiting[media.sha256] = media
        self._kept.add(media.sha256)
        self.size += media.size
        self._waiting_bytes += media.size
        if self._waiting_bytes > _MAX_WAITING_BYTES:
            self.write()

    def keep_parts(self, json: str, is_withheld: bool) -> None:
        """Keep the media whose parts are in a snapshot of a request or a reply, unless no file gets that snapshot."""
        for sha256 in hashes_in(json):
            media = offers.take(sha256)
            if media is not None and not is_withheld:
                self.keep(media)
            elif self.is_saved and not is_withheld:
                self._refer_to(sha256)

    def _refer_to(self, sha256: str) -> None:
        """List a file whose bytes aren't at hand, as for a reply that a recovery has taken from an earlier run."""
        if sha256 not in self._listed and sha256 not in self._withheld:
            self.waiting.setdefault(sha256, None)

    def withhold(self, media: Media) -> None:
        """Never keep this media, and remove it if the run has written it already."""
        with self._lock:
            self._withheld.add(media.sha256)
            self.waiting.pop(media.sha256, None)
            if media.sha256 in self._listed:
                self._unlist({media.sha256})

    def write(self) -> None:
        """Put the waiting media on disk. If the disk refuses, the run is still saved, and has only their hashes."""
        run_file = self._run_file() if self.is_saved else None
        if run_file is None:
            return
        with self._lock:
            batch = dict(self.waiting)
            try:
                self._write(run_file, batch)
            except (OSError, ValueError) as error:
                raise_if_interruption()
                self._kept.difference_update(batch)  # they are tried again if the run meets them again
                warn_once("media", f"could not save a run's media in {self.folder.path}: {error}")
            for sha256, media in batch.items():
                if self.waiting.get(sha256) is media:  # and not bytes that have come meanwhile
                    self.waiting.pop(sha256, None)
            self._waiting_bytes = 0

    def _write(self, run_file: str, batch: dict[str, Media | None]) -> None:
        folder = self.folder
        batch = {sha256: media for sha256, media in batch.items() if sha256 not in self._withheld}
        wanted = [sha256 for sha256, media in batch.items() if media is not None or folder.size_of(sha256)]
        if wanted:
            self._listed.update(wanted)
            folder.add_to_list(run_file, wanted)
        for media in batch.values():
            if media is not None and folder.size_of(media.sha256) != media.size:
                folder.write(media.sha256, media.data())

    def discard(self) -> None:
        """Remove the media of a run that isn't kept, except those that other runs refer to."""
        with self._lock:
            self.waiting.clear()
            self._kept.clear()
            self.size = 0
            if self._listed:
                self._unlist(set(self._listed))

    def _unlist(self, hashes: set[str]) -> None:
        """Take hashes off the run's list, and remove their files unless another run refers to them."""
        run_file = self._run_file()
        assert run_file is not None
        folder = self.folder
        self._listed -= hashes
        with suppress(FileNotFoundError):
            if self._listed:
                disk.replace(folder.list_of(run_file), (f"{sha256}\n".encode() for sha256 in self._listed))
            else:
                os.unlink(folder.list_of(run_file))
        folder.remove_unused(hashes)

    def read(self, sha256: str) -> bytes | None:
        """Return the bytes with this hash, or None if they weren't kept."""
        if sha256 in self._withheld:
            return None
        media = self.waiting.get(sha256)
        return self.folder.read(sha256) if media is None else media.data()
