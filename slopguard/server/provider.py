"""Asks an OpenID Connect provider who somebody is: the code flow, with PKCE, state and nonce."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from authlib.common.errors import AuthlibBaseError
from authlib.common.security import is_secure_transport
from authlib.integrations.flask_client import FlaskIntegration, FlaskOAuth2App
from flask import current_app, request, session
from joserfc.errors import JoseError
from werkzeug.exceptions import BadRequest, Forbidden, ServiceUnavailable

from slopguard.core.errors import UsageError
from slopguard.core.text import listed
from slopguard.report.wording import clipped
from slopguard.server.database.tokens import NAME_RULE, Role, is_valid_name
from slopguard.store.config import values

_SECRET_VARIABLE = "SLOPGUARD_OIDC_CLIENT_SECRET"
"""No option takes it, since other users of a machine can read command lines."""
_TIMEOUT_SECONDS = 5
# Anybody can start a sign-in, so a provider that hangs must not take up the server's threads.
_MOST_AT_ONCE = 8
# The cookie holds it, for each of up to five sign-ins that are under way.
_LONGEST_NEXT = 400


class ProviderOptions(NamedTuple):
    issuer: str
    client_id: str
    groups: Sequence[tuple[Role, str]]
    name_claim: str
    groups_claim: str


def configured(
    issuer: str | None,
    client_id: str | None,
    groups: Sequence[str],
    name_claim: str,
    groups_claim: str,
) -> "Provider":
    """From the options of `server run`. Raises UsageError."""
    secret = os.environ.get(_SECRET_VARIABLE, "").strip()
    if not (issuer and client_id and groups and secret):
        given = {"--oidc-issuer": issuer, "--oidc-client-id": client_id, "--oidc-group": groups}
        missing = [
            name for name, value in (given | {_SECRET_VARIABLE: secret}).items() if not value
        ]
        raise UsageError(f"signing in through a provider also needs {listed(missing)}")
    issuer = values.given("--oidc-issuer", values.address, issuer).rstrip("/")
    if not is_secure_transport(issuer):
        raise UsageError("--oidc-issuer: expected an https address")
    roles = []
    for each in groups:
        role, _, group = (part.strip() for part in each.partition("="))
        if role not in list(Role) or not group:
            raise UsageError(f"--oidc-group: expected ROLE=GROUP, with one of {', '.join(Role)}")
        roles.append((Role(role), group))
    return Provider(ProviderOptions(issuer, client_id, roles, name_claim, groups_claim), secret)


class Account(NamedTuple):
    subject: str
    """Unlike a name, nobody can choose or change it."""
    role: Role | None
    claims: Mapping[str, Any]


class Provider:
    """Makes no connection until somebody signs in."""

    def __init__(self, options: ProviderOptions, client_secret: str) -> None:
        self._options = options
        self.groups = options.groups
        self._slots = threading.BoundedSemaphore(_MOST_AT_ONCE)
        self._client = FlaskOAuth2App(
            FlaskIntegration("provider"),
            client_id=options.client_id,
            client_secret=client_secret,
            server_metadata_url=f"{options.issuer}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "default_timeout": _TIMEOUT_SECONDS},
        )

    def begin(self, callback: str, next: str) -> str:
        """The address to send the browser to."""
        with self._calling():
            # Some providers need a scope for groups, and others refuse one that they do not know.
            offered = self._client.load_server_metadata().get("scopes_supported", ())
            for_groups = sorted({"groups", self._options.groups_claim}.intersection(offered))
            scope = " ".join(["openid", "profile", "email", *for_groups])
            begun = self._client.create_authorization_url(callback, scope=scope)
        kept = next if len(next) <= _LONGEST_NEXT else ""
        self._client.save_authorize_data(redirect_uri=callback, next=kept, **begun)
        return str(begun["url"])

    def next(self) -> str:
        """What `begin` was given. Raises unless this browser began the sign-in."""
        begun = self._client.framework.get_state_data(session, request.args.get("state"))
        if begun is None:
            raise BadRequest("That sign-in is out of date, or began in another browser. Try again.")
        return str(begun["next"])

    def finish(self) -> Account:
        options = self._options
        if error := request.args.get("error"):
            why = clipped(request.args.get("error_description") or error, 200)
            raise Forbidden(f"The provider did not sign you in: {why}")
        with self._calling():
            token = self._client.authorize_access_token()
            claims = token["userinfo"]  # Those of the ID token, which has been checked.
            has_all = options.name_claim in claims and options.groups_claim in claims
            if not has_all and "userinfo_endpoint" in self._client.server_metadata:
                more = self._client.userinfo(token=token)
                # Nothing ties this reply to the sign-in, as the nonce does the ID token.
                if more["sub"] != claims["sub"]:
                    raise ValueError("the user info is of another account than the ID token")
                claims = {**claims, **more}
        groups = claims.get(options.groups_claim)
        groups = groups if isinstance(groups, list) else [groups]
        roles = [role for role, group in options.groups if group in groups]
        role = max(roles, key=list(Role).index, default=None)
        return Account(f"{options.issuer} {claims['sub']}", role, claims)

    def name_of(self, account: Account) -> str:
        """Raises Forbidden if it has none that can be relied on."""
        claim = self._options.name_claim
        name = account.claims.get(claim)
        if not isinstance(name, str):
            fault = f"The provider sent no {claim} for you"
        elif claim == "email" and account.claims.get("email_verified") not in (True, "true"):
            fault = "The provider has not verified your email address"
        elif not is_valid_name(name.lower()):
            fault = f"Your {claim} cannot be a name here, which is {NAME_RULE}"
        else:
            return name.lower()
        raise Forbidden(f"{fault}. Whoever runs this server can choose --oidc-name-claim.")

    @contextmanager
    def _calling(self) -> Iterator[None]:
        if not self._slots.acquire(blocking=False):
            raise ServiceUnavailable("The provider is slow to answer. Try again, or use a token.")
        try:
            yield
        # The errors of `requests` are OSErrors, and a reply may lack a key or not be JSON.
        except (OSError, AuthlibBaseError, JoseError, KeyError, ValueError, RuntimeError) as error:
            current_app.logger.error("signing in through the provider failed: %r", error)
            raise ServiceUnavailable(
                "The provider cannot be reached, or its answer was not valid; the server's log "
                "says which. Try again, or use a token."
            ) from None
        finally:
            self._slots.release()
