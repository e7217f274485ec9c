from tests.notifications.conftest import inbox  # noqa: F401
from tests.scheduler.conftest import lab, new_cycles_worker  # noqa: F401
