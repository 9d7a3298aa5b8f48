"""Where the monitor listens, and who may ask."""

import errno
import ipaddress
import os
import socket
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from qfleet.core.errors import BadInputError
from qfleet.core.forks import closed_in_forks

TOKEN_VARIABLE, HOSTS_VARIABLE = "QFLEET_MONITOR_TOKEN", "QFLEET_MONITOR_HOSTS"
_LOOPBACK = "127.0.0.1"


def monitor_token() -> str:
    """It comes from the environment alone, so that it is in no file and no command line."""
    return os.environ.get(TOKEN_VARIABLE, "").strip()


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    host: str  # as it was typed
    token: str = field(default_factory=monitor_token, repr=False)

    @classmethod
    def open(cls, address: str | None) -> Listener:
        """With no address, on a free loopback port."""
        host, port = (_LOOPBACK, 0) if address is None else _parse(str(address))
        try:
            [(family, *_, where), *_] = sorted(  # IPv4 first, as most clients try it
                socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda each: each[0]
            )
            if not (ipaddress.ip_address(where[0]).is_loopback or monitor_token()):
                raise BadInputError(
                    f"Other machines can reach {host}, so the monitor needs a token.\n"
                    f"Set {TOKEN_VARIABLE} to a long random text, or listen on 127.0.0.1."
                )
            return cls(closed_in_forks(socket.create_server(where, family=family)), host)
        except UnicodeError as error:
            raise BadInputError(f"{host!r:.80} is not a host's name or address.") from error
        except OSError as error:
            in_use = error.errno == errno.EADDRINUSE
            raise BadInputError(
                f"The monitor cannot listen on {host}:{port}: "
                f"{'that port is in use' if in_use else error.strerror}.\n"
                "Give another address. Port 0 picks a free one."
            ) from error

    @property
    def url(self) -> str:
        address, port = self.socket.getsockname()[:2]
        host = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else self.host
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def answers_to(self, host_header: str) -> bool:
        """A foreign page can point a name of its own at this address, so only known names pass."""
        try:
            host = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        public = not ipaddress.ip_address(self.socket.getsockname()[0]).is_loopback
        try:
            return ipaddress.ip_address(host).is_loopback or public
        except ValueError:
            names = ["localhost", self.host, *os.environ.get(HOSTS_VARIABLE, "").split(",")]
            names += [socket.gethostname()] * public
            return host in {name.strip().lower() for name in names} - {""}


def _parse(address: str) -> tuple[str, int]:
    """A port alone is on loopback."""
    text = address.strip().lower().removeprefix("http://").removesuffix("/")
    try:
        parts = urlsplit(f"//:{text}" if text.isdigit() else f"//{text}")
        if parts.port is not None and parts.username is None and not parts.path:
            return parts.hostname or _LOOPBACK, parts.port
    except ValueError:
        pass
    raise BadInputError(
        "The monitor's address is HOST:PORT, such as 127.0.0.1:8400, with a port up to 65535."
    )
