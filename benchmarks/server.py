"""nginx on loopback, serving every site."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import trustme

HOSTS = 200
LATENCY = 0.1
MANUALS = {"python": "/usr/share/doc/python3.11/html", "postgresql": "/usr/share/doc/postgresql-doc-15/html"}

# An endless site with no files: page 12 links to pages 120 to 129, down to as many digits as /tree/N/ says.
_ITEM = '<article class="product" data-id="$page"><h3><a>silk</a></h3><p class="price">1</p></article>'
_LINKS = "".join(f'<a href="${{page}}{digit}.html">next</a>' for digit in range(10))


@dataclass(frozen=True)
class Server:
    root: Path
    plain: int
    secure: int
    slow: int

    @property
    def url(self):
        return f"http://127.0.0.1:{self.plain}"


def _configuration(server):
    trees = "".join(
        rf"""location ~ "^/tree/{digits}/(?<page>\d{{{digits}}})\.html" {{ return 200 '{_ITEM}'; }}
        location ~ "^/tree/{digits}/(?<page>\d+)\.html" {{ return 200 '{_ITEM}{_LINKS}'; }}"""
        for digits in (1, 6, 7)
    )
    manuals = "".join(f"location /{name}/ {{ alias {path}/; }}" for name, path in MANUALS.items())
    many = "".join(f"listen 127.0.0.{host}:{server.slow} backlog=4096;" for host in range(1, HOSTS + 1))
    temporary = "".join(
        f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    return f"""
    load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
    daemon off; master_process off; pid nginx.pid; error_log stderr crit;
    events {{ worker_connections 8192; }}
    http {{
        {temporary} access_log off; keepalive_requests 10000000; root {server.root}; default_type text/html;
        types {{ text/html html; application/json json; application/xml xml; text/javascript js; text/css css; }}
        server {{
            listen 127.0.0.1:{server.plain} backlog=4096; {manuals} {trees}
            location /app/assets/ {{ expires 1d; }}
            location ~ /page/ {{ return 200; }}
            location /real/ {{ charset utf-8; }}
            location ~ ^/legacy {{ charset windows-1251; }}
        }}
        server {{
            listen 127.0.0.1:{server.secure} ssl; ssl_certificate site.pem; ssl_certificate_key site.pem;
            gzip_static on; add_header Set-Cookie "visit=$request_id; Path=/; HttpOnly";
        }}
        server {{
            {many}
            location ~ ^/slow(/.*) {{ echo_sleep {LATENCY}; echo_exec $1; }}
        }}
    }}"""


@contextmanager
def serving(folder: Path):
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        server = Server(folder / "sites", *(probe.getsockname()[1] for probe in probes))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "site.pem")
    (folder / "nginx.conf").write_text(_configuration(server))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            while not (folder / "nginx.pid").exists():
                if process.poll() is not None:
                    raise SystemExit("nginx did not start")
                time.sleep(0.05)
            yield server
        finally:
            process.terminate()
