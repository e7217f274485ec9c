"""Plotly figures. Each is aggregated here, so its size does not grow with the queue."""
