from django.conf import settings

from topology.fabric import hostlist


def expand_hostlist(hosts: str) -> list[str]:
    """Return the names in a stored hostlist. Text that is none stands for one name."""
    try:
        return hostlist.expand(hosts, limit=settings.SHUNTER_MAX_HOSTLIST)
    except hostlist.HostlistError:
        return [hosts]
