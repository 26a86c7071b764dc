"""The inspector as a page of its own."""

import base64
import html
import json

from rlcourse.maths import checks
from rlcourse.views.inspector.opened import opened
from rlcourse.views.inspector.widget import Inspector, script

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>body {{ max-width: 1100px; margin: 4px auto; }}
{css}</style>
<body>
<script type="application/json" id="run">{data}</script>
<script type="module">{script}
standAlone(render, JSON.parse(document.getElementById("run").textContent));
</script>
</body>
</html>
"""


def page(inspector: Inspector, batches: int = 5000) -> str:
    """The inspector as one HTML page that needs neither Python nor a network.

    Every update keeps its numbers. Up to `batches` of them keep their batch and fresh gradient:
    the one on screen, the jumps' targets, and short stretches spread over the run.
    """
    checks.whole("batches", batches, least=0)
    run, summary = inspector.run, inspector._summary
    groups = [span[at : at + 20] for span in run.openable for at in range(0, len(span), 20)]
    every = -(-sum(map(len, groups)) // batches) if batches else 0
    every = -(-every // 5) * 5 if every > 1 else every  # then each group follows a checkpoint
    chosen = {k for group in (groups[::every] if every else ()) for k in group}
    chosen |= {k for k in summary["jumps"].values() if k is not None}
    chosen |= {*range(max(inspector.update - 5, 0), min(inspector.update + 15, summary["rows"]))}
    details = {k: opened(run, k, True, "grid" in inspector.panels) for k in sorted(chosen)}
    state = {name: getattr(inspector, name) for name in ("update", "stage", "other_rule", "fresh")}
    state |= {
        "_summary": summary | {"whenClosed": "This update's batch is not in this file."},
        "_table": base64.b64encode(inspector._table).decode(),
        "_opened": json.loads(json.dumps(details), parse_float=lambda x: float(f"{float(x):.4g}")),
    }
    data = json.dumps(state, separators=(",", ":")).replace("<", "\\u003c")  # cannot end the script
    code = script("standalone")
    return _PAGE.format(title=html.escape(run.name), css=inspector._css, data=data, script=code)
