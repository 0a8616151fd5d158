"""The console's 3D view, as HTML for a notebook.

The page holds all that it needs: the view's source, which comes from the daemon, and a thinned copy of the object. So
it works with a remote kernel and in a saved notebook, and has neither the daemon's address nor a token.
"""

from __future__ import annotations

import base64
import gzip
import html
import json
import re
from typing import Any

from ._errors import Unavailable
from ._transport import Lost, Refused, Transport

VIEWED_KINDS = ("mesh", "cloud", "polyline", "bundle")
VIEWED_SIZE = 100_000  # points or faces, which add a few MB to a notebook at most

IMPORT = re.compile(r'^import .*"\./([\w.]+)";$', re.MULTILINE)

# Whatever came from a user's file is in base64, so it cannot become markup.
PAGE = """<!doctype html><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'unsafe-inline'; \
style-src 'unsafe-inline'">
<style>html, body {{ height: 100%; margin: 0 }} {style}</style>
<body><script type="module">
const unpack = (text) => new Response(new Blob([Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0))])
  .stream().pipeThrough(new DecompressionStream("gzip")));
window.shown = [await unpack("{content}").arrayBuffer(), ...await unpack("{settings}").json()];
const textContent = await unpack("{source}").text();
document.head.append(Object.assign(document.createElement("script"), {{ type: "module", textContent }}));
</script>"""

# A browser ends the oldest of many WebGL contexts. So a view opens when it comes into sight, and again if it was ended.
START = """
let isOpen = false;
document.addEventListener("webglcontextlost", () => (isOpen = false), true);
new IntersectionObserver((entries) => {
  if (isOpen || !entries.at(-1).isIntersecting) return;
  isOpen = true;
  try {
    showView(document.body, ...window.shown);
  } catch (error) {
    document.body.textContent = `This browser cannot show the 3D view; try client.picture(result). ${error.message}`;
  }
}).observe(document.body);"""


def view_html(transport: Transport, content: bytes, summary: dict[str, Any], field: str | None, caption: str) -> str:
    """`content` and `summary` are from `preview`. A notebook that is not trusted shows only the caption."""
    page = PAGE.format(
        style=_fetch(transport, "view.css"),
        content=_pack(content),
        settings=_pack(json.dumps([summary, {"field": field}]).encode()),
        source=_pack((_joined(transport, "view.js", set()) + START).encode()),
    )
    frame = 'title="3D view" sandbox="allow-scripts" style="width: 100%; height: 520px; border: 0"'
    return f'<div><iframe {frame} srcdoc="{html.escape(page)}"></iframe><code>{html.escape(caption)}</code></div>'


def _fetch(transport: Transport, name: str) -> str:
    try:
        with transport.exchange(f"/console/{name}", None, None) as response:
            return response.read().decode()
    except (Refused, Lost) as failure:
        raise Unavailable(str(failure)) from None


def _joined(transport: Transport, name: str, taken: set[str]) -> str:
    """A module's source, with each module that it imports in place of the first line that does."""
    if name in taken:
        return ""
    taken.add(name)
    return IMPORT.sub(lambda line: _joined(transport, line[1], taken), _fetch(transport, name))


def _pack(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()
