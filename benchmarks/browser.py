"""The machine's own Chromium, kept from calling home."""

import shutil

from playwright.sync_api import Browser, Playwright

_NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


def launch_chromium(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[_NO_NAMES])
