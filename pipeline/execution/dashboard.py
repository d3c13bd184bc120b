"""A page that shows the study's progress, served with Dask's own under a secret address."""

import getpass
import os
import secrets
import shlex
import socket
from copy import copy
from pathlib import Path
from typing import Any

import jinja2
from distributed import Scheduler
from tornado import httputil, routing, web

from .feeder import Feeder
from .progress import clock, outlook

LOOPBACK = "127.0.0.1"
MAX_ROWS = 500
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)


class Dashboard:
    def __init__(self, feeder: Feeder) -> None:
        self._feeder, self.token = feeder, secrets.token_hex(16)
        self.port = 0  # until the scheduler listens

    def directions(self) -> str:
        """The address, and the tunnel that reaches it from another machine."""
        user, host = getpass.getuser(), socket.gethostname()
        login = os.environ.get("SLURM_SUBMIT_HOST", host)
        jump = ["-J", f"{user}@{login}"] if login != host else []
        tunnel = ["ssh", "-N", "-L", f"{self.port}:{LOOPBACK}:{self.port}", *jump, f"{user}@{host}"]
        return (
            f"Dashboard: http://{LOOPBACK}:{self.port}/{self.token}/status\n"
            f"From another machine, first run: {shlex.join(tunnel)}"
        )

    def html(self) -> str:
        # The driver's thread goes on counting, and the total must be the sum of the rows.
        feeder = copy(self._feeder)
        lanes = feeder.lanes = list(map(copy, feeder.lanes))
        feeder.left = sum(lane.left for lane in lanes)
        if len(lanes) > MAX_ROWS:
            lanes = sorted(lanes, key=lambda lane: -lane.left)[:MAX_ROWS]
        return TEMPLATES.get_template("dashboard.html.jinja").render(
            feeder=feeder, outlook=outlook(feeder), lanes=lanes, clock=clock
        )


class StudyPage(web.RequestHandler):
    def initialize(self, page: Dashboard) -> None:
        self._page = page

    def get(self) -> None:
        self.set_header("Cache-Control", "no-store")
        self.write(self._page.html())


class Gate(routing.Router):
    """Answer only under the token. Outside it, Dask's redirects and site map would give it away."""

    def __init__(self, token: str, inside: web.Application) -> None:
        self._token, self._inside, self._nothing = token, inside, web.Application()

    def find_handler(self, request: httputil.HTTPServerRequest, **options: Any) -> Any:
        given = request.path.removeprefix("/").partition("/")[0]
        admitted = secrets.compare_digest(given.encode(), self._token.encode())
        return (self._inside if admitted else self._nothing).find_handler(request, **options)


class GuardedScheduler(Scheduler):
    """A scheduler whose web pages are behind the dashboard's token, or, without a page, closed."""

    def __init__(self, page: Dashboard | None, **options: Any) -> None:
        prefix = f"/{page.token}" if page else "/"
        super().__init__(
            dashboard=bool(page), dashboard_address=f"{LOOPBACK}:0", http_prefix=prefix, **options
        )
        # No request is served before this returns, since both run on the scheduler's loop.
        server: Any = self.http_server
        if page:
            study_page = f"{prefix}/status", StudyPage, {"page": page}
            self.http_application.add_handlers(".*", [study_page])
            server.request_callback = Gate(page.token, self.http_application)
            page.port = server.port
        else:
            server.stop()
