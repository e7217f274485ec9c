import os

THOROUGH = int(os.environ.get("THOROUGH", "0"))
"""For longer runs by hand: how many random requests each operation of the API gets."""
