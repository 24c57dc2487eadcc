"""The user's login, from a cookies.txt file. No message here ever quotes the file."""

import re
from pathlib import Path

from requests.cookies import RequestsCookieJar

from stavemill.common import StavemillError
from stavemill.common.text import decode_text

# A browser earns these by answering a challenge. To present them would be to work round it.
_CHALLENGE_COOKIES = ("cf_", "__cf", "_cf")


def load_cookies(path: Path, host: str) -> RequestsCookieJar:
    """The file's cookies for `host`. (MozillaCookieJar would print a faulty line, secret and all.)"""
    jar = RequestsCookieJar()
    for number, line in enumerate(decode_text(path.read_bytes()).splitlines(), 1):
        line = line.removeprefix("#HttpOnly_")
        if line.startswith("#") or not line.strip():
            continue
        fields = [field.strip() for field in line.strip().split("\t")]
        if len(fields) not in (6, 7):  # An empty value leaves six.
            raise StavemillError(
                f"{path} line {number} is not seven fields separated by tabs. "
                "Export the cookies in the Netscape (cookies.txt) format."
            )
        domain, _, cookie_path, secure, _, name, value = [*fields, ""][:7]
        if not (domain.lstrip(".") == host or (domain.startswith(".") and host.endswith(domain))):
            continue
        if not re.fullmatch("[ -~]+", name + value):
            raise StavemillError(
                f"{path} line {number} has a cookie that is not plain ASCII. Export it again."
            )
        if not name.startswith(_CHALLENGE_COOKIES):
            domain = domain if "." in host else f"{host}.local"  # http.cookiejar's name for such a host
            jar.set(name, value, domain=domain, path=cookie_path, secure=secure.upper() == "TRUE")
    if not jar:
        raise StavemillError(f"{path} has no cookies for {host}. Sign in there and export them again.")
    return jar
