"""Fetches one wheel for a Python that has no pip, as Debian's and Ubuntu's don't by default."""

from __future__ import annotations

import hashlib
import html
import io
import os
import platform
import re
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

from tools.project import DevError


def download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=120) as response:
            return bytes(response.read())
    except OSError as error:
        raise DevError(f"can't download {url}: {error}") from None


def unpack_wheel(pin: str, folder: Path) -> None:
    """Unpacks the manylinux wheel of `name==version` that suits any CPython on this processor."""
    name, version = pin.split("==")
    page = f"{os.environ.get('PIP_INDEX_URL', 'https://pypi.org/simple').rstrip('/')}/{name}/"
    wanted = rf'href="([^"]*-{re.escape(version)}-cp3\d+-abi3-manylinux[^"]*_{platform.machine()}\.whl[^"]*)"'
    link = re.search(wanted, download(page).decode())
    if not link:
        raise DevError(f"{pin} has no wheel for this machine: install micromamba, mamba or conda")
    url, _, checksum = urllib.parse.urljoin(page, html.unescape(link[1])).partition("#sha256=")
    wheel = download(url)
    if checksum and hashlib.sha256(wheel).hexdigest() != checksum:
        raise DevError(f"{url} does not match its checksum")
    zipfile.ZipFile(io.BytesIO(wheel)).extractall(folder)
