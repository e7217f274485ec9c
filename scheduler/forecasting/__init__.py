"""All that looks ahead: forecasts for pools and jobs, previews and replays."""
