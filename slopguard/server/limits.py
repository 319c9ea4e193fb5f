"""The limits on size and rate, for every route. Each replica counts for itself."""

MAX_TEXT = 2000
MAX_VERSION = 256
MAX_EVENTS = 500
MAX_PAGE = 1000
MAX_ID = 2**63 - 1
