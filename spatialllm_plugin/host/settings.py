"""The user's choice of model, their keys, and QGIS's proxy."""

import os
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from urllib.parse import quote

from qgis.core import QgsApplication, QgsAuthMethodConfig, QgsNetworkAccessManager, QgsSettings
from qgis.PyQt.QtNetwork import QNetworkProxy

from ..errors import SpatialLLMError
from ..llm.endpoint import Endpoint, default_url, find_endpoint, is_local
from ..llm.limits import BUDGET_TOKENS

GROUP = "SpatialLLM"


@dataclass(frozen=True)
class ModelSettings:
    provider: str = ""
    base_url: str = ""
    model: str = ""
    budget: int = BUDGET_TOKENS
    use_tools: bool = True

    @classmethod
    def load(cls) -> "ModelSettings":
        stored = QgsSettings()
        return cls(
            **{
                field.name: stored.value(f"{GROUP}/{field.name}", field.default, type=field.type)
                for field in fields(cls)
            }
        )

    def save(self) -> None:
        for name, value in asdict(self).items():
            QgsSettings().setValue(f"{GROUP}/{name}", value)

    def overridden(self, provider: str, base_url: str, model: str) -> "ModelSettings":
        """The stored address and model belong to the stored provider, and do not carry over to another."""
        base = self if provider in ("", self.provider) else replace(self, provider=provider, base_url="", model="")
        if base_url and base_url != base.base_url:
            base = replace(base, base_url=base_url, model="")
        return replace(base, model=model or base.model)

    def endpoint(self) -> Endpoint:
        """Call on the main thread: QGIS may ask for its master password."""
        has_openai = self.base_url or os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")
        provider = self.provider or (
            "openai" if has_openai and (self.base_url or not os.environ.get("ANTHROPIC_API_KEY")) else "anthropic"
        )
        return find_endpoint(
            provider, self.base_url, self.model, stored_key, proxy_for(self.base_url or default_url(provider))
        )


def key_id(origin: str) -> str | None:
    configs = QgsApplication.authManager().availableAuthMethodConfigs().values()
    return next((config.id() for config in configs if config.uri() == origin and config.name().startswith(GROUP)), None)


def stored_key(origin: str) -> str | None:
    config = QgsAuthMethodConfig()
    if (config_id := key_id(origin)) and QgsApplication.authManager().loadAuthenticationConfig(config_id, config, True):
        return config.config("password") or None
    return None


def store_key(origin: str, key: str | None) -> None:
    """Keep a key in QGIS's encrypted authentication database, for this origin alone. None forgets it."""
    manager, earlier = QgsApplication.authManager(), key_id(origin)
    if key:
        config = QgsAuthMethodConfig("Basic")
        config.setName(f"{GROUP} {origin}")
        config.setUri(origin)
        config.setConfigMap({"username": "key", "password": key})
        if not manager.storeAuthenticationConfig(config)[0]:
            raise SpatialLLMError(
                "The key was not stored, because QGIS's authentication database is locked. Enter its master password."
            )
    if earlier:
        manager.removeAuthenticationConfig(earlier)


def proxy_for(url: str) -> str | None:
    """QGIS's proxy as an address. With None, the libraries use the system's."""
    manager = QgsNetworkAccessManager.instance()
    proxy = manager.fallbackProxy()
    is_excluded = any(
        prefix.strip() and url.startswith(prefix) for prefix in (*manager.noProxyList(), *manager.excludeList())
    )
    if not proxy.hostName() or is_excluded or is_local(url):
        return None
    scheme = "socks5h" if proxy.type() == QNetworkProxy.ProxyType.Socks5Proxy else "http"
    login = f"{quote(proxy.user(), safe='')}:{quote(proxy.password(), safe='')}@" if proxy.user() else ""
    return f"{scheme}://{login}{proxy.hostName()}:{proxy.port()}"


def profile_folder(name: str) -> Path:
    return Path(QgsApplication.qgisSettingsDirPath(), "spatialllm", name)
