"""Posts a message to a team's chat."""

import json
from contextlib import closing

from slopguard.core.text import printable, redact
from slopguard.index.client import Client, basic_auth, credentials_in
from slopguard.index.replies import NoAnswer
from slopguard.index.workers import Workers

_WEBHOOK_SECONDS = 15.0
# Slack's three escapes, then what other chat servers make a mention, code or a link of.
_CHAT_ESCAPES = (
    *(("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")),
    *(("@", "(at)"), ("`", "'"), ("](", "] ("), ("://", "[:]//")),
)


def post_to_webhook(address: str, text: str) -> str | None:
    """Why it failed, if it did. The address is a secret, and is never shown."""
    message = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}

    def send(address: str, deadline: float) -> int:
        headers = {"Content-Type": "application/json", **basic_auth(credentials_in(address))}
        with closing(Client()) as client:
            reply = client.open(
                address,
                headers,
                deadline,
                method="POST",
                body=json.dumps(message, ensure_ascii=False).encode(),
                silence=_WEBHOOK_SECONDS,
                label="the webhook",
            )
            reply.close()
        return reply.status

    # In a worker, since nothing can cut off the look-up of a host's name.
    ((_, result),) = Workers().run([address], send, _WEBHOOK_SECONDS)
    if isinstance(result, NoAnswer):
        return str(result)
    return None if 200 <= result < 300 else f"answered HTTP {result}"


def for_chat(text: str, length: int) -> str:
    text = printable(redact(text))
    text = text if len(text) <= length else f"{text[: length - 3]}..."
    for markup, harmless in _CHAT_ESCAPES:
        text = text.replace(markup, harmless)
    return text
