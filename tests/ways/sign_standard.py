"""Prints the signature for a secret, an id, a time and a body."""

import sys
from datetime import UTC, datetime

from standardwebhooks import Webhook

secret, message, sent, body = sys.argv[1:]
print(Webhook(secret).sign(message, datetime.fromtimestamp(int(sent), UTC), body))
