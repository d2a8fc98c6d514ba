"""Override the settings of every Celery app, and redirect the servers that they name."""

import functools
import operator
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ...protocol import Endpoint, LaunchRequest
from .addresses import Location, format_address
from .redirects import redirects

_BROKER_URL_SETTINGS = "broker_url", "broker_read_url", "broker_write_url"
URL_SETTINGS = *_BROKER_URL_SETTINGS, "result_backend"
_CLEARED_SETTINGS = """
broker_user broker_password broker_vhost broker_transport broker_use_ssl broker_login_method
redis_db redis_username redis_password redis_backend_use_ssl redis_backend_credential_provider
redis_socket_keepalive task_always_eager worker_state_db
"""
# The transport options that change Celery's behavior, and not where it connects.
_PRESERVED_TRANSPORT_OPTIONS = {
    "visibility_timeout",
    "unacked_restore_interval",
    "unacked_restore_throttle",
    "unacked_restore_limit",
    "polling_interval",
    "priority_steps",
    "queue_order_strategy",
}


def build_overrides(request: LaunchRequest) -> dict[str, Any]:
    broker, backend = request["broker"], request["backend"]
    return {
        **dict.fromkeys(_CLEARED_SETTINGS.split()),
        **request["celery_config"],
        **dict.fromkeys(_BROKER_URL_SETTINGS, broker["public_url"]),
        **_build_address_settings("broker", broker),
        **_build_address_settings("redis", backend),
        "result_backend": backend["public_url"],
        "result_backend_transport_options": backend["transport_options"],
        "worker_pool": request["worker_pool_setting"],
    }


def _build_address_settings(prefix: str, endpoint: Endpoint) -> dict[str, Any]:
    url = urlsplit(endpoint["public_url"])
    return {f"{prefix}_host": url.hostname, f"{prefix}_port": url.port}


def filter_transport_options(options: Mapping[str, Any] | None) -> dict[str, Any]:
    items = (options or {}).items()
    return {name: value for name, value in items if name in _PRESERVED_TRANSPORT_OPTIONS}


def redirect_variables() -> None:
    """Redirect the servers in the variables that override an app's settings."""
    _redirect_servers(lambda name: os.environ.get(f"CELERY_{name.upper()}"))


def redirect_app(app: Any) -> None:
    """Redirect the servers that `app` has been given so far. This loads no configuration."""
    redirect_variables()
    _redirect_mapping(app._preconf, app.namespace)
    _redirect_urls(app.backend_cls)
    if app.configured:
        # Shadowed values count too: the app's code may hold them.
        for mapping in app.conf.maps[:-1]:
            _redirect_mapping(mapping, app.conf.prefix)
        read_setting = type(app.conf).__getitem__.__wrapped__
        _redirect_servers(lambda name: _read_or_none(read_setting, app.conf, name))
        _replace_urls(app.conf.changes, app.conf.prefix)


def redirect_all_apps() -> None:
    """Load each app's configuration, if it has a source, and redirect the servers in it."""
    for app in list(sys.modules["celery._state"]._get_active_apps()):
        if app._config_source or app._pending_defaults:
            with suppress(Exception):  # Celery raises it again if the app is used.
                app.conf.finalize()
        redirect_app(app)


def patch_settings(module: Any) -> None:
    """Patch `celery.app.utils`."""
    settings_class = module.Settings
    read_setting, remove_defaults = settings_class.__getitem__, settings_class.without_defaults

    # Every read of a setting calls this, whatever its namespace, source or time of loading.
    @functools.wraps(read_setting)
    def get_setting(settings: Any, key: Any) -> Any:
        name, overrides = _normalize_name(key, settings.prefix), redirects.overrides
        value = overrides[name] if name in overrides else read_setting(settings, key)
        if name == "broker_transport_options":
            return filter_transport_options(value)
        if name == "accept_content":
            return [*value, "json"]
        return value

    def remove_defaults_keeping_prefix(settings: Any) -> Any:
        view = remove_defaults(settings)
        vars(view)["prefix"] = settings.prefix
        return view

    settings_class.__getitem__ = get_setting
    settings_class.without_defaults = remove_defaults_keeping_prefix
    for name in URL_SETTINGS:
        setattr(settings_class, name, property(operator.itemgetter(name)))
    for name in "__setitem__", "update", "add_defaults":
        setattr(settings_class, name, _wrap_writer(getattr(settings_class, name)))


def patch_app(module: Any) -> None:
    """Patch `celery.app.base`."""
    app_class = module.Celery
    initialize, load_config = app_class.__init__, app_class._load_config

    @functools.wraps(initialize)
    def initialize_app(app: Any, *args: Any, **kwargs: Any) -> None:
        initialize(app, *args, **kwargs)
        redirect_app(app)

    @functools.wraps(load_config)
    def load_app_config(app: Any) -> Any:
        settings = load_config(app)
        redirect_app(app)
        return settings

    app_class.__init__, app_class._load_config = initialize_app, load_app_config


def _wrap_writer(write: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(write)
    def write_settings(settings: Any, *args: Any, **kwargs: Any) -> Any:
        result = write(settings, *args, **kwargs)
        for app in list(sys.modules["celery._state"]._get_active_apps()):
            if vars(app).get("_conf") is settings:
                redirect_app(app)
        return result

    return write_settings


@functools.cache
def _normalize_name(key: Any, prefix: str | None) -> Any:
    """Return the lowercase name of a setting that `key` gives in old style or with a namespace."""
    if not isinstance(key, str):
        return key
    if new_name := sys.modules["celery.app.defaults"]._TO_NEW_KEY.get(key):
        return new_name
    for namespace in (prefix or "celery").lower().rstrip("_"), "celery":
        if key.lower().startswith(f"{namespace}_"):
            return key.lower().removeprefix(f"{namespace}_")
    return key


def _read_or_none(read: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return read(*arguments)
    except KeyError:
        return None


def _redirect_mapping(mapping: Any, prefix: str | None) -> None:
    keys = {_normalize_name(key, prefix): key for key in list(mapping)}
    for name in keys.keys() & URL_SETTINGS:
        # A URL without a host is completed by other settings, which may not be loaded yet.
        _redirect_urls(mapping[keys[name]], require_host=True)


def _replace_urls(changes: dict[str, Any], prefix: str | None) -> None:
    for key, value in list(changes.items()):
        name = _normalize_name(key, prefix)
        if name in URL_SETTINGS and value and not _lacks_host(value):
            changes[key] = redirects.overrides[name]


def _lacks_host(url: Any) -> bool:
    return isinstance(url, str) and url.partition("://")[2][:1] in ("", "/") and "sock" not in url


def _redirect_servers(get_value: Callable[[str], Any]) -> None:
    host, port = get_value("broker_host"), get_value("broker_port")
    if host and not get_value("broker_url"):
        url = host if "://" in host else f"{get_value('broker_transport') or 'amqp'}://"
        _redirect_urls(url, host, port)
    for name in _BROKER_URL_SETTINGS:
        _redirect_urls(get_value(name), port=port)
    backend = get_value("result_backend")
    backend = "redis://" if backend == "redis" else backend
    _redirect_urls(backend, get_value("redis_host"), get_value("redis_port"))
    for name in "broker_transport_options", "result_backend_transport_options":
        options = get_value(name)
        for sentinel in options.get("sentinels", ()) if isinstance(options, Mapping) else ():
            redirects.add_location(Location(format_address(*sentinel), 0))


def _redirect_urls(
    value: Any, host: Any = None, port: Any = None, *, require_host: bool = False
) -> None:
    """`value` is a URL, a failover list as a sequence or a string, or anything else."""
    for item in value if isinstance(value, list | tuple) else [value]:
        for url in item.split(";") if isinstance(item, str) else ():
            if "://" in url and not (require_host and _lacks_host(url)):
                redirects.add_url(url.strip(), host, port)
