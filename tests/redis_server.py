"""A real Redis with a password, on a free loopback port. It keeps nothing on disk."""

import subprocess

import redis

from tests.machine import free_port, need_program, wait_until


class RedisServer:
    def __init__(self, certificates=None):
        """With a folder for `certificates`, it speaks only TLS."""
        need_program("redis-server")
        port = free_port()
        self.url, self._options = f"redis://:s3cret@127.0.0.1:{port}", ["--port", str(port)]
        if certificates:
            need_program("openssl")
            key, certificate = certificates / "key.pem", certificates / "certificate.pem"
            make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
            make += " -addext subjectAltName=IP:127.0.0.1"
            subprocess.run(
                [*make.split(), "-keyout", key, "-out", certificate],
                check=True,
                capture_output=True,
            )
            self._options = ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
            self._options += ["--tls-cert-file", certificate, "--tls-key-file", key]
            self.url = f"rediss://:s3cret@127.0.0.1:{port}?ssl_ca_certs={certificate}"
        self.start()

    def start(self):
        options = ["--bind", "127.0.0.1", "--save", "", "--requirepass", "s3cret", *self._options]
        self._process = subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL)
        wait_until(self._answers)

    def stop(self):
        self._process.kill()
        self._process.wait()

    close = stop

    def _answers(self):
        try:
            with redis.Redis.from_url(self.url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False
