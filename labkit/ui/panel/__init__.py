"""The panel. Events go to a `session`, whose `state` makes a `view`, which `page` lays out.

Everything up to the view works without Jupyter or Plotly.
"""
