"""OAuth 2.0 access tokens, which are renewed when they run out."""

import json
import os
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pinpack.core.errors import InvalidInput, require_extra
from pinpack.core.hashing import digest
from pinpack.core.settings import Settings
from pinpack.ingest.sources.protocol import Context, SourceError
from pinpack.ingest.sources.service import Refused, Service, check_url

GOOGLE_TOKEN_URL = "https://oauth2.googleapis.com/token"
_ASSERTION_GRANT = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_USUAL_LIFE_SECONDS = 3600
_SPARE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class OAuthOptions:
    """With a refresh token, a person has consented. With a client's secret alone, an admin has, for the program."""

    client_id: str = ""
    client_secret_env: str = ""
    refresh_token_env: str = ""
    service_account_env: str = ""
    """The variable holds a Google service account's key, as JSON, or the path of a file that does."""
    subject: str = ""
    """The person whom the service account acts as."""
    tenant: str = "common"
    token_url: str = ""
    scope: str = ""

    def __post_init__(self) -> None:
        if not self.service_account_env and not (self.client_id and (self.refresh_token_env or self.client_secret_env)):
            raise InvalidInput("Give service_account_env, or client_id with refresh_token_env or client_secret_env.")
        if self.token_url:
            check_url(self.token_url, "token_url")


class OAuthToken:
    def __init__(self, options: OAuthOptions, context: Context, usual_url: str, usual_scope: str) -> None:
        self._options = options
        self._context = context
        self._url = options.token_url or usual_url
        self._scope = options.scope or usual_scope
        self._value = ""
        self._renew_at = 0.0

    def value(self) -> str:
        if time.time() >= self._renew_at:
            self.renew()
        return self._value

    def renew(self) -> bool:
        secrets = self._context.secrets
        with closing(Service("The sign-in service", self._url, None, self._context)) as service:
            try:
                answer = service.json_of(service.post(self._url, self._grant()))
            except Refused as error:
                raise SourceError(f"{error} Check the credentials, or sign in again for new ones.") from None
        if not isinstance(answer, dict) or not isinstance(answer.get("access_token"), str):
            raise SourceError("The sign-in service gave no access token. Check token_url.")
        self._value = secrets.note(answer["access_token"])
        self._renew_at = time.time() + float(answer.get("expires_in") or _USUAL_LIFE_SECONDS) - _SPARE_SECONDS
        if answer.get("refresh_token") and self._options.refresh_token_env:
            self._save_refresh_token(secrets.note(answer["refresh_token"]))
        return True

    def _grant(self) -> dict[str, str]:
        options = self._options
        if options.service_account_env:
            return {"grant_type": _ASSERTION_GRANT, "assertion": self._context.secrets.note(self._assertion())}
        form = {"client_id": options.client_id}
        if options.client_secret_env:
            form["client_secret"] = self._context.secrets.from_variable(options.client_secret_env)
        if not options.refresh_token_env:
            return form | {"grant_type": "client_credentials", "scope": self._scope}
        # A refresh token has the scopes that were consented to.
        if options.scope:
            form["scope"] = options.scope
        return form | {"grant_type": "refresh_token", "refresh_token": self._refresh_token()}

    def _assertion(self) -> str:
        with require_extra("drive", "A Google service account", InvalidInput):
            from google.auth import crypt, jwt

        variable = self._options.service_account_env
        key = self._context.secrets.from_variable(variable)
        try:
            account = json.loads(key if key.lstrip().startswith("{") else Path(key).read_bytes())
            signer = crypt.RSASigner.from_service_account_info(account)
            claims = {"iss": account["client_email"], "scope": self._scope, "aud": GOOGLE_TOKEN_URL}
        except (OSError, ValueError, KeyError, TypeError):
            raise InvalidInput(f"{variable} is neither a service account's key as JSON, nor the path of one.") from None
        if self._options.subject:
            claims["sub"] = self._options.subject
        now = int(time.time())
        return str(jwt.encode(signer, claims | {"iat": now, "exp": now + _USUAL_LIFE_SECONDS}).decode())

    def _successor_file(self) -> Path:
        """Microsoft replaces a refresh token at each use, and the first runs out. The newest is kept in this file."""
        given = self._context.secrets.from_variable(self._options.refresh_token_env)
        return Settings.from_environment().cache_folder / "tokens" / digest(self._url, given).hex()

    def _refresh_token(self) -> str:
        path = self._successor_file()
        if path.exists():
            return self._context.secrets.note(path.read_text())
        return self._context.secrets.from_variable(self._options.refresh_token_env).strip()

    def _save_refresh_token(self, token: str) -> None:
        path = self._successor_file()
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.touch(mode=0o600)
        unfinished.write_text(token)
        unfinished.replace(path)
