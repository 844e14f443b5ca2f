"""A saved notebook holds pictures, for readers who have no kernel."""

import base64
import io

import nbformat
import numpy as np
import pytest
from PIL import Image

from labkit.ui.saving import save

pytestmark = pytest.mark.browser

PANEL = "import labkit\nlabkit.panel('sincos', {'size': 128}, source='sincos-one-loop')"
FIGURE = "from labkit.ui.heatmap import heatmaps\nheatmaps(labkit.recorded('custom-stencil'))"


def heatmaps_in(path):
    """How many of a notebook's pictures have much of the brightest colour of the scale."""
    count = 0
    for output in (each for cell in nbformat.read(path, 4).cells for each in cell.outputs):
        if png := output.get("data", {}).get("image/png"):
            with Image.open(io.BytesIO(base64.b64decode(png))) as image:
                pixels = np.array(image.convert("RGB"), int).reshape(-1, 3)
            count += (np.abs(pixels - (253, 231, 37)).sum(axis=1) < 40).mean() > 0.01
    return count


@pytest.mark.usefixtures("chromium")
def test_a_lesson_is_saved_with_a_picture_of_each_panel_and_figure(tmp_path):
    cells = [nbformat.v4.new_code_cell(code) for code in (PANEL, FIGURE)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path := tmp_path / "lesson.ipynb")
    save(path)
    assert heatmaps_in(path) == 2
    assert "application/vnd" not in path.read_text()


def test_jupyterlab_saves_a_picture_of_the_panel_and_does_not_show_it(run_notebook, lab):
    page = run_notebook(PANEL)
    document = "jupyterapp.shell.currentWidget.context"
    page.wait_for_function(f"{document}.model.toString().includes('image/png')", polling=500)
    page.evaluate(f"{document}.save()")
    assert heatmaps_in(lab.folder / page.evaluate(f"{document}.path")) == 1
    assert not page.locator(".jp-RenderedImage").count()
