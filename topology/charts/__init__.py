"""Plotly figures. Each shows a few dozen rows, and leads on to the rest."""
