"""What every app's API shares."""
