"""The panel's HTML. Every word in it is escaped, since names and messages come from users."""

import html

STYLE = """<style>
.labkit-panel p { margin: 2px 0; line-height: 1.4; white-space: pre-wrap; }
.labkit-panel h4 { margin: 10px 0 2px; }
.labkit-panel .widget-html-content { line-height: 1.4; min-width: 0; }
.labkit-panel .faint { color: var(--jp-content-font-color2, #666); }
.labkit-panel .broken { color: var(--jp-error-color1, #b00); }
.labkit-panel pre { padding: 6px; line-height: 1.3; overflow: auto; max-height: 24em;
  background: var(--jp-cell-editor-background, #f5f5f5); }
.labkit-panel pre.launch { user-select: all; }
.labkit-panel .widget-readout { flex: none; min-width: 6em; max-width: 9em; text-align: left; }
.labkit-numbers { display: grid; grid-template-columns: repeat(auto-fill, minmax(17em, 1fr)); }
</style>"""


def plain(words: object) -> str:
    return html.escape(str(words))


def paragraph(words: str, kind: str = "") -> str:
    return f'<p class="{kind}">{plain(words)}</p>' if words else ""


def code(words: str, kind: str) -> str:
    return f'<pre class="{kind}">{plain(words)}</pre>'
