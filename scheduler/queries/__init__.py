"""Every read that is more than a queryset. Nothing here writes."""
