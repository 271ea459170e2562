"""What a folder would hold after a kill or a power cut, taken before every file operation of the code under test.

An image maps relative paths to bytes, or to None for a folder.
"""

import os
import shutil
import stat
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

_CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.link", "os.symlink"}
_watching = []


def _audit(event, arguments):
    if _watching and (event in _CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))):
        _watching[0].take_images()


sys.addaudithook(_audit)


class Disk:
    """Follows each inode's content now, and at its last fsync. A folder's content is its names and their inodes."""

    def __init__(self, folder):
        self.images = []
        self._folder = str(folder)
        self._held = {}  # open, so that no inode's number is used again
        self._now, self._staging = {}, set()
        self._imaged = None
        self._lock = threading.Lock()
        self._top = self._scan(self._folder)
        self._synced = dict(self._now)

    def take_images(self):
        with self._lock:
            self._scan(self._folder)
            if self._imaged == (self._now, self._synced):
                return
            self._imaged = dict(self._now), dict(self._synced)
            folders = {inode for inode, content in self._now.items() if isinstance(content, dict)}
            unsynced = {inode for inode in folders if self._now[inode] != self._synced.get(inode, {})}
            self.images += [self._image(folders, "all"), self._image(folders, "cut"), self._image(folders, "zeros")]
            # One folder's changes may reach the disk before another's. But no rename loses both of its names.
            self.images += [self._image({inode}, "cut") for inode in unsynced - self._staging]
            self.images.append(self.synced_image())

    def synced_image(self):
        return self._image(set(), "cut")

    def fsync(self, descriptor):
        inode = os.fstat(descriptor).st_ino
        self.take_images()
        self._synced[inode] = self._now.get(inode)

    def close(self):
        for descriptor in self._held.values():
            os.close(descriptor)

    def _scan(self, path):
        status = os.lstat(path)
        inode = status.st_ino
        if inode not in self._held:
            self._held[inode] = os.open(path, os.O_RDONLY)
        if stat.S_ISDIR(status.st_mode):
            self._now[inode] = {entry.name: self._scan(entry.path) for entry in list(os.scandir(path))}
            if "/.recorder/stage" in path:
                self._staging.add(inode)
        else:
            content = os.pread(self._held[inode], status.st_size, 0)
            if content != self._now.get(inode):
                self._now[inode] = content
        return inode

    def _image(self, current_folders, unsynced_bytes):
        image, waiting = {}, [("", self._top)]
        for path, inode in waiting:
            now = self._now[inode]
            if isinstance(now, dict):
                image[path] = None
                names = now if inode in current_folders else self._synced.get(inode, {})
                waiting += [(f"{path}{name}" + "/" * isinstance(self._now[n], dict), n) for name, n in names.items()]
            else:
                synced = self._synced.get(inode, b"")
                if not now.startswith(synced):  # overwritten in place: lost from the first byte that changed
                    synced = os.path.commonprefix([synced, now])  # noqa: RUF071 (these are not paths)
                image[path] = {"all": now, "cut": synced, "zeros": synced.ljust(len(now), b"\0")}[unsynced_bytes]
        return image


@contextmanager
def watched(folder):
    """Whatever the folder holds at first counts as synced."""
    disk = Disk(folder)
    _watching.append(disk)
    try:
        with mock.patch("os.fsync", disk.fsync):
            yield disk
        disk.take_images()
    finally:
        _watching.clear()
        disk.close()


def image_of(folder):
    disk = Disk(folder)
    disk.close()
    return disk.synced_image()


def restore(image, folder: Path):
    shutil.rmtree(folder)
    for name, content in image.items():
        if content is None:
            (folder / name).mkdir()
        else:
            (folder / name).write_bytes(content)


def essence(image):
    """Equal for images that differ only in random names, in locks, or in the bytes of files staged for no plan."""
    planned = ".recorder/plan.json" in image
    staged = [content for name, content in image.items() if name.startswith(".recorder/stage/") and content is not None]
    rest = {
        (name, content.count(b'"do"') if name == ".recorder/plan.json" else content)
        for name, content in image.items()
        if not name.startswith(".recorder/stage/") and not name.endswith((".lock", "owner.txt"))
    }
    return frozenset(rest), frozenset(staged) if planned else bool(staged)
