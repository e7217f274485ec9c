"""Every setting comes from the environment. docs/settings.md lists the variables."""

import secrets
import socket
from datetime import timedelta
from importlib.metadata import distribution
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
from django.http.request import split_domain_port

from config import environment as env
from profiling.series.schema import EXTRA_TAGS
from shunter.common import home
from shunter.common.broker import celery_options
from shunter.common.errors import ShunterError
from shunter.common.version import VERSION

django_stubs_ext.monkeypatch()

# Shunter's own

SHUNTER_HOME = home.private_folder(home.location())
SHUNTER_PLUGINS = env.items("SHUNTER_PLUGINS")
SHUNTER_PUBLIC_URL = env.url("SHUNTER_PUBLIC_URL", "https", "http").rstrip("/")

SHUNTER_TICK_S = env.number("SHUNTER_TICK_S", 2)
SHUNTER_HEARTBEAT_TIMEOUT_S = env.number("SHUNTER_HEARTBEAT_TIMEOUT_S", 60, minimum=2)
SHUNTER_LOST_FINAL_S = env.number("SHUNTER_LOST_FINAL_S", 3600)
SHUNTER_KILL_GRACE_S = env.number("SHUNTER_KILL_GRACE_S", 10, minimum=0)
SHUNTER_FORECAST_DEPTH = env.number("SHUNTER_FORECAST_DEPTH", 1000)
SHUNTER_JOIN_TOKEN_DAYS = env.number("SHUNTER_JOIN_TOKEN_DAYS", 7)
SHUNTER_SLURM_POLL_S = env.number("SHUNTER_SLURM_POLL_S", 5)
SHUNTER_SLURM_HISTORY_DAYS = env.number("SHUNTER_SLURM_HISTORY_DAYS", 30, minimum=0)
SHUNTER_SLURM_TIMEOUT_S = env.number("SHUNTER_SLURM_TIMEOUT_S", 30)

SHUNTER_JOB_DAYS = env.number("SHUNTER_JOB_DAYS", 0, minimum=0)
SHUNTER_OUTPUT_DAYS = env.number("SHUNTER_OUTPUT_DAYS", 0, minimum=0)
SHUNTER_EVENT_DAYS = env.number("SHUNTER_EVENT_DAYS", 0, minimum=0)

SHUNTER_MAX_BODY_MB = env.number("SHUNTER_MAX_BODY_MB", 32, minimum=4)
SHUNTER_MAX_UPLOAD_MB = env.number("SHUNTER_MAX_UPLOAD_MB", 2048)
SHUNTER_MAX_OUTPUT_MB = env.number("SHUNTER_MAX_OUTPUT_MB", 10)
SHUNTER_MAX_SUBMISSION = env.number("SHUNTER_MAX_SUBMISSION", 10_000)
SHUNTER_MAX_HOSTLIST = env.number("SHUNTER_MAX_HOSTLIST", 262_144)
SHUNTER_MAX_PAGE_SIZE = env.number("SHUNTER_MAX_PAGE_SIZE", 1000)
SHUNTER_MAX_QUEUED_PER_USER = env.number("SHUNTER_MAX_QUEUED_PER_USER", 100_000)

# Security

DEBUG = env.boolean("SHUNTER_DEBUG")
if not (SECRET_KEY := env.text("SHUNTER_SECRET_KEY")):
    if not (_key_file := SHUNTER_HOME / "secret-key").exists():
        home.write_once(_key_file, secrets.token_urlsafe(50))
    SECRET_KEY = _key_file.read_text()

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.items("SHUNTER_ALLOWED_HOSTS")]
if SHUNTER_PUBLIC_URL:
    ALLOWED_HOSTS.append(split_domain_port(urlsplit(SHUNTER_PUBLIC_URL).netloc)[0])
    CSRF_TRUSTED_ORIGINS = [SHUNTER_PUBLIC_URL]
if SHUNTER_PUBLIC_URL.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(SHUNTER_PUBLIC_URL).netloc
    SECURE_HSTS_SECONDS = 30 * 86_400
    # Programs on the same machine or network call these without the proxy.
    SECURE_REDIRECT_EXEMPT = ["^api/v1/", "^(healthz|metrics|write)$"]
# These ask for HSTS on subdomains and for browsers' preload lists, which are not ours to promise.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
SESSION_COOKIE_NAME = "shunter_session"
CSRF_COOKIE_NAME = "shunter_csrf"
CSRF_FAILURE_VIEW = "core.views.stale_form"
DATA_UPLOAD_MAX_MEMORY_SIZE = SHUNTER_MAX_BODY_MB << 20

LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "overview"
LOGOUT_REDIRECT_URL = "login"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_FAILURE_LIMIT = env.number("SHUNTER_SIGN_IN_TRIES", 10)
AXES_COOLOFF_TIME = timedelta(minutes=15)
# By both together, so that nobody can lock out another user, or everyone behind one address.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "core.signins.client_address"
AXES_LOCKOUT_TEMPLATE = "core/locked_out.html"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False

SHUNTER_OIDC_ISSUER = env.url("SHUNTER_OIDC_ISSUER", "https", "http")
SHUNTER_OIDC_CLIENT_ID = env.text("SHUNTER_OIDC_CLIENT_ID")
SHUNTER_OIDC_CLIENT_SECRET = env.text("SHUNTER_OIDC_CLIENT_SECRET")
SHUNTER_OIDC_NAME = env.text("SHUNTER_OIDC_NAME", "single sign-on")
SHUNTER_OIDC_SCOPES = env.items("SHUNTER_OIDC_SCOPES") or ["profile", "email"]
SHUNTER_OIDC_GROUPS_CLAIM = env.text("SHUNTER_OIDC_GROUPS_CLAIM", "groups")
SHUNTER_OIDC_ALLOWED_GROUPS = env.names("SHUNTER_OIDC_ALLOWED_GROUPS")
SHUNTER_OIDC_ACCOUNT_CLAIM = env.text("SHUNTER_OIDC_ACCOUNT_CLAIM")
if SHUNTER_OIDC_ISSUER and not (SHUNTER_OIDC_CLIENT_ID and SHUNTER_OIDC_CLIENT_SECRET):
    raise ShunterError(
        "SHUNTER_OIDC_ISSUER needs SHUNTER_OIDC_CLIENT_ID and SHUNTER_OIDC_CLIENT_SECRET."
    )

# Mail

EMAIL_URL = env.url("EMAIL_URL", "smtp", "smtp+tls", "smtp+ssl")
vars().update(env.mail_server("EMAIL_URL"))
EMAIL_TIMEOUT = 10
_domain = urlsplit(SHUNTER_PUBLIC_URL).hostname or socket.gethostname()
DEFAULT_FROM_EMAIL = env.text("SHUNTER_MAIL_FROM", f"Shunter <shunter@{_domain}>")

# The database

_sqlite = {
    "ENGINE": "core.sql.sqlite_backend",
    "NAME": SHUNTER_HOME / "shunter.sqlite3",
    "OPTIONS": {
        # A deferred transaction fails at once, without waiting, when it turns out to write.
        "transaction_mode": "IMMEDIATE",
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA cache_size=-65536; "
        "PRAGMA journal_size_limit=67108864",
        "timeout": 30,
    },
}
_keep_open = {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
DATABASES = {"default": (env.database("DATABASE_URL") or _sqlite) | _keep_open}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# Samples

INFLUXDB_URL = env.url("INFLUXDB_URL", "http", "https")
INFLUXDB_TOKEN = env.text("INFLUXDB_TOKEN").strip()
INFLUXDB_ORG = env.text("INFLUXDB_ORG")
SHUNTER_CLUSTER = env.identifier("SHUNTER_CLUSTER", "shunter")
SHUNTER_PROFILE_TAGS = env.some_of("SHUNTER_PROFILE_TAGS", *EXTRA_TAGS)
SHUNTER_SAMPLE_DAYS = env.number("SHUNTER_SAMPLE_DAYS", 0, minimum=0)
SHUNTER_SAMPLE_BACKLOG_MB = env.number("SHUNTER_SAMPLE_BACKLOG_MB", 64)

# Datasets

SHUNTER_DATASET_ROOTS = env.folders("SHUNTER_DATASET_ROOTS")
SHUNTER_DATASET_UPLOADS = next(iter(env.folders("SHUNTER_DATASET_UPLOADS")), "")

# Tasks

SHUNTER_BROKER = env.url("REDIS_URL", "redis", "rediss") or SHUNTER_HOME / "broker"
CELERY: dict[str, Any] = celery_options(SHUNTER_BROKER) | {
    "task_default_queue": "cycles",
    # Celery would otherwise reconnect to the database for every task.
    "CELERY_DB_REUSE_MAX": 1000,
    "beat_schedule": {
        "tick": {
            "task": "scheduler.tick",
            "schedule": SHUNTER_TICK_S,
            "options": {"expires": SHUNTER_TICK_S * 10},
        },
        "resume": {"task": "core.resume_runs", "schedule": 10, "options": {"expires": 10}},
        **{
            task: {"task": task, "schedule": s, "options": {"expires": s, "queue": queue}}
            for task, s, queue in (
                ("scheduler.forecast", SHUNTER_TICK_S, "forecasts"),
                # In a large pool these take seconds, which suggestions must not wait for.
                ("scheduler.forecast_likely_starts", 2 * SHUNTER_TICK_S, "benchmarks"),
                ("scheduler.watch_clusters", SHUNTER_TICK_S, "slurm"),
                ("scheduler.follow_pools", 5, "kubernetes"),
                ("notifications.deliver", 2, "notifications"),
                ("notifications.watch_jobs", 10, "notifications"),
                ("notifications.tidy", 600, "background"),
                ("profiling.summarise", 5, "background"),
                ("profiling.tidy", 600, "background"),
                ("scheduler.store_usage", 30, "background"),
                ("scheduler.sample_pools", 60, "background"),
                ("scheduler.expire", 600, "background"),
                ("core.tidy", 600, "background"),
                ("datasets.watch", 10, "background"),
            )
        },
    },
}

# Pages

_OUR_APPS = ["accounts", "notifications", "scheduler", "topology", "profiling", "datasets", "core"]
INSTALLED_APPS = [
    *_OUR_APPS,
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "axes",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "core.middleware.ContentSecurityPolicy",
    "core.middleware.LimitBody",
    "core.api.ignored.WarnOfIgnored",
    "core.pacing.RefreshPacing",
    "core.middleware.RejectUnstorableValues",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "core.middleware.SignInRequired",
    # After the check for a user, since it reads any upload to disk.
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "core.repeats.FormsActOnce",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
ROOT_URLCONF = "config.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["core.templatetags.layout"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]
USE_I18N = False
TIME_ZONE = "UTC"

# Static files are served from where their packages put them, so there is nothing to collect.
STATIC_URL = "/static/"
STATICFILES_DIRS = [("plotly", str(distribution("plotly").locate_file("plotly/package_data")))]
WHITENOISE_USE_FINDERS = True

# The API

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "core.api.authentication.TokenAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_PARSER_CLASSES": ["core.api.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_PAGINATION_CLASS": "core.api.pagination.Pagination",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "core.api.views.exception_handler",
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
    "UNICODE_JSON": False,  # An error may quote input that UTF-8 cannot hold.
    "PAGE_SIZE": 100,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Shunter",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`, with one of your [API tokens](/tokens/). "
    "[Back to the dashboard](/).",
    "VERSION": VERSION,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "core.api.views.document_refusals",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "ENUM_NAME_OVERRIDES": {
        "JobState": "scheduler.models.JobState",
        "Launch": "scheduler.models.Launch",
        "SignalTarget": ["steps", "script", "all"],
        "ChannelTarget": ["session", "terminal", "port"],
        "Cause": "scheduler.models.Cause",
        "EventKind": "scheduler.models.EventKind",
        "Policy": "scheduler.models.Policy",
        "RunState": "core.models.RunState",
        "DatasetState": "datasets.models.DatasetState",
        "DeliveryState": "notifications.models.DeliveryState",
        "NodeState": "scheduler.models.NodeState",
    },
}

# Logs

_level = env.choice("SHUNTER_LOG_LEVEL", "info", "debug", "warning", "error").upper()
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "filters": {
        "not_health": {
            "()": "django.utils.log.CallbackFilter",
            "callback": lambda record: not record.getMessage().endswith(": /healthz"),
        },
        "outages": {"()": "core.outages.OutageLogFilter"},
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "WARNING"},
        "django.request": {"level": "ERROR", "filters": ["not_health", "outages"]},
        **{name: {"level": _level} for name in ("shunter", *_OUR_APPS)},
    },
}
