"""Worker pools: nodes join, report and get their orders, or fall silent."""
