"""The crawler, for those whom MuseScore has given permission."""

from stavemill.scraper.crawl.crawler import gather_site

__all__ = ["gather_site"]
