"""Access control and security headers for the marking page."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from urllib.parse import urlsplit

from flask import Flask, Response, abort, g, request

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",  # every URL contains the marker's secret
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def install_access_control(app: Flask, marker_secrets: Mapping[str, str]) -> None:
    """Require each request's path to start with a marker's secret, and set `g.marker`.

    `marker_secrets` is keyed by marker name. The secret is not a cookie, because a browser sends a
    cookie to all ports of a host.
    """

    @app.before_request
    def authenticate_request() -> None:
        request_secret = request.path.split("/")[1].encode()
        markers = [
            marker
            for marker, secret in marker_secrets.items()
            if secrets.compare_digest(secret.encode(), request_secret)
        ]
        if not markers:
            abort(403, "Open the link that gailkit mark printed for you.")
        if _is_forbidden_cross_site_request():
            abort(403, "Requests from other sites are refused.")
        g.marker = markers[0]
        g.secret = marker_secrets[g.marker]

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        for name, value in SECURITY_HEADERS.items():
            response.headers.setdefault(name, value)
        return response


def _is_forbidden_cross_site_request() -> bool:
    """Return whether the request is cross-site, and is not a navigation to the overview page.

    That exception lets a marker open their link from an email client.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        is_overview_navigation = (
            request.headers.get("Sec-Fetch-Dest") == "document"
            and request.method == "GET"
            and request.endpoint == "marking.show_overview"
        )
        return site not in ("same-origin", "none") and not is_overview_navigation
    origin = request.headers.get("Origin")
    return origin is not None and urlsplit(origin).netloc != request.host
