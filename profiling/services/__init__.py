"""Every write to profiles and samples."""
