"""Files that are known by their name to hold keys."""

import re
from functools import cache

_FOLDERS = r"\.(ssh|aws|azure|gnupg|kube|password-store)|\.config/(gh|gcloud)"
_FILES = r"""
    \.env(rc)? | [^/]*\.env | \.env[._-](?!([^/]*\.)?(example|sample|template|dist)$)[^/]*
  | \.dev\.vars | [._]netrc | \.(npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token)
  | id_(rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub$)([_-][^/.]*)?
  | (?!cacert\.pem$)[^/]*\.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|tfstate(\.backup)?)
  | \.?credentials\.json | \.cargo/credentials(\.toml)? | \.codex/auth\.json
  | \.docker/config\.json | \.streamlit/secrets\.toml
"""


def is_secret(path: str) -> bool:
    """A folder's path ends in a slash: `.env` is a secret and `.env/` a virtual environment."""
    return _pattern().search(path) is not None


@cache
def _pattern() -> re.Pattern[str]:
    # Letter case is ignored because the usual file system of macOS ignores it.
    return re.compile(rf"(^|/)(({_FOLDERS})/|({_FILES})$)", re.IGNORECASE | re.VERBOSE)
