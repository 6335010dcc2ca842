"""The charts, as Vega-Lite specs and as files."""
