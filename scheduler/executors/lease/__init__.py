"""Lease pools run nothing: `running` means granted, and the holder renews and finishes."""
