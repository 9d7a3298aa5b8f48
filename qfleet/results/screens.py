"""Where pictures go: a window, or a video file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from qfleet.core.errors import BadInputError, needing_extra
from qfleet.core.spaces import Array
from qfleet.run_files import output_file

_CODECS = {".mp4": "libx264", ".webm": "libvpx-vp9", ".gif": ""}
_LEAST_SIDE = 400  # of the longer one. A grid of 10×10 is enlarged to this.
_NO_DISPLAY = ("dummy", "offscreen")  # the drivers that SDL falls back on


def write_video(pictures: Iterable[Array], frames_per_second: float, path: Path) -> None:
    images = _images(pictures)
    with output_file(path, _CODECS) as partial:
        if partial.suffix == ".gif":
            milliseconds = max(1000 / frames_per_second, 20)  # browsers slow down shorter ones
            next(images).save(
                partial, save_all=True, append_images=images, duration=milliseconds, loop=0
            )
            return
        with needing_extra("play", f"A video in {partial.suffix}"):
            from imageio_ffmpeg import write_frames
        first, codec = next(images), _CODECS[partial.suffix]
        options = {"fps": frames_per_second, "codec": codec, "macro_block_size": 2}
        with closing(write_frames(str(partial), first.size, **options)) as encoder:
            encoder.send(None)
            encoder.send(first.tobytes())
            for image in images:
                encoder.send(image.tobytes())


def show_in_window(pictures: Iterable[Array], frames_per_second: float, title: str) -> None:
    """Until the pictures end, or the window is closed."""
    with needing_extra("play", "A window"):
        import pygame
    try:
        pygame.display.init()
        has_display = pygame.display.get_driver() not in _NO_DISPLAY
    except pygame.error:
        has_display = False
    if not (has_display or os.environ.get("SDL_VIDEODRIVER") in _NO_DISPLAY):
        raise BadInputError("There is no display to open a window on.\nUse --video play.mp4.")
    window, clock = None, pygame.time.Clock()
    try:
        for image in _images(pictures):
            window = window or pygame.display.set_mode(image.size)
            pygame.display.set_caption(title)
            window.blit(pygame.image.frombytes(image.tobytes(), image.size, "RGB"))
            pygame.display.flip()
            clock.tick(frames_per_second)
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
    finally:
        pygame.display.quit()


def _images(pictures: Iterable[Array]) -> Iterator[Image.Image]:
    """In colour, and all of one size with even sides, as video codecs need."""
    size = None
    for picture in pictures:
        image = Image.fromarray(picture).convert("RGB")
        if size is None:
            factor = -(-_LEAST_SIDE // max(image.size))
            width, height = (side * factor + side * factor % 2 for side in image.size)
            size = width, height
        yield image.resize(size, Image.Resampling.NEAREST)
