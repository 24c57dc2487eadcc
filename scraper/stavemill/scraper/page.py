"""What a MuseScore page says, whether it was saved from a browser or fetched."""

import re
from dataclasses import dataclass
from typing import Any

import orjson
from bs4 import BeautifulSoup

from stavemill.common.text import decode_text
from stavemill.scraper.collection.records import Record, dig, parse_record

MAX_PAGE_BYTES = 64 * 2**20
_ID_IN_URL = re.compile(r"/scores?/([0-9]{1,20})/?(?:[?#]|$)")


@dataclass(frozen=True)
class Page:
    data: dict[str, Any] | None  # the state's `store.page.data`; None if the page has no state
    record: Record | None  # with no state, the little that the meta tags give
    signed_out: bool


def id_in_url(url: str) -> str | None:
    match = _ID_IN_URL.search(url)
    return match[1] if match else None


def parse_page(content: bytes) -> Page:
    soup = BeautifulSoup(decode_text(content), "html.parser")
    store = _find_store(soup)
    if store is None:
        asks_for_password = soup.find("input", type="password") is not None
        return Page(None, _record_from_meta_tags(soup), asks_for_password)
    data = store["page"]["data"]
    return Page(data, parse_record(data), "user" in store and not dig(store, "user", "id"))


def _find_store(soup: BeautifulSoup) -> dict[str, Any] | None:
    """The state's attribute has been `data-content` and a changing `data-<hex>`, so go by its content."""
    for tag in soup.find_all(True):
        for name, value in tag.attrs.items():
            if name.startswith("data-") and isinstance(value, str) and '"store"' in value:
                try:
                    store = dig(orjson.loads(value), "store")
                except orjson.JSONDecodeError:
                    continue
                if isinstance(dig(store, "page", "data"), dict):
                    return store
    return None


def _record_from_meta_tags(soup: BeautifulSoup) -> Record | None:
    meta = {tag.get("property") or tag.get("name"): tag.get("content") for tag in soup.find_all("meta")}
    url = str(meta.get("og:url"))
    score = {"id": id_in_url(url), "url": url, "title": meta.get("og:title")}
    return parse_record({"score": score | {"composer_name": meta.get("musescore:composer")}})
