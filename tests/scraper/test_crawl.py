import gzip
import subprocess
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import polars as pl
import pytest

from stavemill.common import StavemillError
from stavemill.scraper.crawl.cookies import load_cookies
from stavemill.scraper.crawl.crawler import gather_site
from tests import shell
from tests.scraper.musescore import PRIVATE, files_in, metadata_of, page, page_data, score_file, scores_of
from tests.scraper.server import Reply, redirect

OUT, COOKIES = Path("collections/site"), Path("cookies.txt")
LISTING = "/sheetmusic/folk?sort=rating"
SCORES = {number: score_file(number) for number in (1, 2, 3)}
ROBOTS = b"User-agent: *\nDisallow: /sheetmusic?\nDisallow: /score/*/download/*\n"
CHALLENGE = b"<html><head><title>Just a moment...</title></head></html>"


def page_path(number):
    return f"/user/7/scores/{number}"


def download_path(number):
    return f"/score/download/index?score_id={number}&h={PRIVATE}"


def score_page(number, link=None, viewer_id=55, **extra):
    offers = [{"type": "pdf", "url": "/pdf"}, {"type": "mscz", "url": link or download_path(number)}]
    data = page_data(number, type_download_list=offers, **({"limit_download_count": 20} | extra))
    return page(data, "data-content" if number % 2 else "data-0fe1", viewer_id)


def listing(*numbers):
    return page({"scores": [{"id": n, "title": "[b]Tune[/b]", "url": page_path(n)} for n in numbers]})


def sitemap(kind, *urls):
    root = "urlset" if kind == "url" else "sitemapindex"
    image = "<i:image><i:loc>/image.png</i:loc></i:image>"
    entries = "".join(f"<{kind}><loc> {url} </loc>{image}</{kind}>" for url in urls)
    return f'<?xml version="1.0"?><{root} xmlns="urn:map" xmlns:i="urn:image">{entries}</{root}>'.encode()


@pytest.fixture
def site(server):
    COOKIES.write_text(
        "# Netscape HTTP Cookie File\n"
        f"#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tlogin\t{PRIVATE}\r\n"
        "127.0.0.1\tFALSE\t/\tFALSE\t0\tcf_clearance\tearned-by-a-browser\n"
        ".bank.invalid\tTRUE\t/\tFALSE\t0\tsavings\tother\n"
    )
    server.routes = {
        "/robots.txt": ROBOTS,
        LISTING: listing(1, 2),
        f"{LISTING}&page=2": listing(2, 3),
        f"{LISTING}&page=3": listing(2, 3),
        **{page_path(number): score_page(number) for number in SCORES},
        **{download_path(number): data for number, data in SCORES.items()},
    }
    return server


def crawl(site, *paths, cookies=COOKIES, delay=0):
    urls = [site.url + path for path in paths or [LISTING]]
    return gather_site(urls, have_permission=True, cookies=cookies, delay_seconds=delay)


def command(site):
    return ["scraper", "site", site.url + LISTING, "--have-permission", "--cookies", COOKIES, "--delay", "0"]


def fetched_again(site):
    return {path for path, n in Counter(site.paths()).items() if n > 1} - {"/robots.txt"}


def described():
    return pl.read_parquet(OUT / "records.parquet")["site_id"].cast(int).to_list()


def assert_nothing_private_is_stored():
    assert PRIVATE not in repr(pl.read_parquet(OUT / "records.parquet").rows())
    assert [name for name in files_in(OUT) if PRIVATE.encode() in (OUT / name).read_bytes()] == []


def test_without_permission_nothing_is_fetched(site):
    result = shell.run("scraper", "site", site.url + LISTING)
    assert result.exit_code == 1
    assert "terms forbid" in result.stderr
    assert "scraper pdmx" in result.stderr
    assert site.requests == []


def test_a_listing_is_followed_until_it_brings_nothing_new(site):
    assert crawl(site).n_added == 3
    assert crawl(site).n_added == 0
    assert scores_of(OUT) == SCORES
    assert set(site.paths()) == set(site.routes)
    assert fetched_again(site) == set()
    assert {request.headers["Cookie"] for request in site.requests} == {f"login={PRIVATE}"}
    assert all(request.headers["User-Agent"].startswith("stavemill/") for request in site.requests)
    assert_nothing_private_is_stored()


def test_filler_on_an_empty_listing_is_not_followed(site):
    site.routes[LISTING] = page({"recommended": [{"id": 1, "url": page_path(1)}]})
    assert crawl(site).n_scores == 0
    assert site.paths() == ["/robots.txt", LISTING]


def test_without_a_login_only_metadata_is_gathered(site):
    site.routes[page_path(1)] = [score_page(1, viewer_id=0), score_page(1)]
    assert crawl(site, cookies=None).n_without_score == 3
    assert not any("download" in path for path in site.paths())
    assert scores_of(OUT) == {}
    crawl(site)
    assert scores_of(OUT) == SCORES


def test_sitemaps_stay_on_the_host_and_fetch_a_score_by_one_address(site, other_server):
    pages = ["/ann/a-slug", "/ann/scores/1", page_path(2), "/ann/scores/2", page_path(404)]
    site.routes |= {
        "/index.xml": sitemap("sitemap", f"{site.url}/a.xml.gz", f"{other_server.url}/b.xml", "/index.xml"),
        "/a.xml.gz": gzip.compress(sitemap("url", *(site.url + path for path in [*pages, "/away"]))),
        "/ann/a-slug": score_page(1),
        "/away": redirect(f"{other_server.url}/"),
    }
    summary = crawl(site, "/index.xml")
    assert scores_of(OUT) == {1: SCORES[1], 2: SCORES[2]}
    assert summary.left_out == {
        "leads to another host": [f"{other_server.url}/b.xml", f"{site.url}/away"],
        "HTTP status 404": [site.url + page_path(404)],
    }
    assert not {"/ann/scores/1", "/ann/scores/2", "/image.png"} & set(site.paths())
    assert other_server.requests == []


def test_robots_closes_pages_redirects_and_downloads(site):
    site.routes[page_path(1)] = score_page(1, link="/score/1/download/mscz")
    site.routes[page_path(2)] = redirect("/sheetmusic?text=b")
    with pytest.raises(StavemillError, match=r"text=a \(closed by robots.txt"):
        crawl(site, "/sheetmusic?text=a", LISTING)
    assert not [path for path in site.paths() if "text=" in path or "/1/download" in path]
    assert (described(), set(scores_of(OUT))) == ([1, 3], {3})


@pytest.mark.parametrize("robots", [Reply(status=503), b"User-agent: stavemill\nDisallow: /\n"])
def test_robots_that_is_unreachable_or_names_us_closes_everything(site, robots):
    site.routes["/robots.txt"] = robots
    with pytest.raises(StavemillError, match=r"robots\.txt"):
        crawl(site)
    assert set(site.paths()) == {"/robots.txt"}


@pytest.mark.parametrize(("robots", "delay"), [(ROBOTS + b"Crawl-delay: 0.1\n", 0), (ROBOTS, 0.1)])
def test_every_request_waits_and_retries_back_off(site, robots, delay):
    site.routes["/robots.txt"] = robots
    busy = [Reply(status=429, headers={"Retry-After": 0}), Reply(status=502)]
    site.routes[page_path(1)] = [*busy, redirect("/moved")]
    site.routes["/moved"] = score_page(1)
    crawl(site, page_path(1), delay=delay)
    gaps = [after.seconds - before.seconds for before, after in pairwise(site.requests)]
    assert len(gaps) == 5
    assert min(gaps) >= 0.1
    assert gaps[2] >= 0.2
    assert scores_of(OUT) == {1: SCORES[1]}


def test_a_download_may_be_redirected_elsewhere_but_cookies_stay(site, other_server):
    site.routes[download_path(1)] = redirect(f"{other_server.url}/file")
    other_server.routes["/file"] = SCORES[1]
    crawl(site, page_path(1))
    assert scores_of(OUT) == {1: SCORES[1]}
    assert [(r.path, r.headers["Cookie"]) for r in other_server.requests] == [
        ("/robots.txt", None),
        ("/file", None),
    ]


@pytest.mark.parametrize(
    ("path", "reply", "reason"),
    [
        (page_path(2), Reply(status=403, headers={"cf-mitigated": "challenge"}), "challenge"),
        (page_path(2), Reply(status=429, headers={"cf-mitigated": "challenge"}), "challenge"),
        (page_path(2), Reply(CHALLENGE, 503), "challenge"),
        (page_path(2), Reply(CHALLENGE), "challenge"),
        (page_path(2), Reply(status=403, headers={"Server": "cloudflare"}), "login wall"),
        (page_path(2), redirect("/user/login?destination=x"), "login wall"),
        (page_path(2), b'<form><input type="password"></form>', "login wall"),
        (page_path(2), score_page(2, viewer_id=0), "login wall"),
        (page_path(2), score_page(2, is_download_limited=True), "quota"),
        (page_path(2), score_page(2, limit_download_count=1), "quota"),
        (page_path(2), Reply(score_page(2), drop_after=100), "connection"),
        (download_path(2), Reply(status=401), "login wall"),
        (download_path(2), b"<html>Subscribe</html>", "not a whole"),
        (download_path(2), Reply(SCORES[2], drop_after=50), "connection"),
        (download_path(2), Reply(SCORES[2], headers={"Content-Length": None}, drop_after=50), "not a whole"),
    ],
    ids=range(15),
)
def test_a_stop_is_immediate_and_keeps_its_progress(site, path, reply, reason):
    site.routes[path] = [reply, site.routes[path]]
    with pytest.raises(StavemillError, match=reason) as stop:
        crawl(site)
    assert PRIVATE not in str(stop.value)
    assert site.paths().index(path) == len(site.paths()) - 1
    assert scores_of(OUT) == {1: SCORES[1]}
    assert_nothing_private_is_stored()
    crawl(site)
    assert scores_of(OUT) == SCORES
    assert fetched_again(site) == {page_path(2), path}


def test_the_quota_holds_across_runs_and_renews_after_a_day(site, monkeypatch):
    site.routes |= {page_path(number): score_page(number, limit_download_count=2) for number in SCORES}
    for _ in range(2):
        result = shell.run(*command(site))
        assert result.exit_code == 1
        assert "quota of 2 downloads" in result.stderr
        assert PRIVATE not in result.stdout + result.stderr
        assert set(scores_of(OUT)) == {1, 2}
    tomorrow = time.time() + 86_401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    crawl(site)
    assert scores_of(OUT) == SCORES
    assert fetched_again(site) == set()


def test_a_page_with_no_state_is_reported_and_tried_on_the_next_run(site):
    site.routes[page_path(2)] = [b"<html><div class='js-store'></div></html>", score_page(2)]
    assert crawl(site).left_out == {"no state in the page": [site.url + page_path(2)]}
    assert described() == [1, 3]
    crawl(site)
    assert scores_of(OUT) == SCORES


def test_a_changed_layout_stops_the_crawl(site):
    site.routes[LISTING] = listing(*range(10, 30))
    site.routes |= dict.fromkeys(map(page_path, range(10, 30)), b"<html></html>")
    with pytest.raises(StavemillError, match="5 pages in a row"):
        crawl(site)
    assert site.paths()[-1] == page_path(14)


def test_a_kill_loses_nothing(site):
    site.routes[download_path(3)] = [Reply(SCORES[3], drop_after=50, stall=True), SCORES[3]]
    with subprocess.Popen(command(site)) as process:
        assert site.stalled.wait(60)
        process.kill()
    with pytest.raises(StavemillError, match="`scraper site` has not finished"):
        metadata_of(OUT)
    crawl(site)
    assert scores_of(OUT) == SCORES
    assert fetched_again(site) == {page_path(3), download_path(3)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"login={PRIVATE}", "line 1 is not seven fields"),
        (f".bank.invalid\tTRUE\t/\tFALSE\t0\tlogin\t{PRIVATE}", "no cookies for 127.0.0.1"),
    ],
)
def test_a_faulty_cookie_file_is_not_quoted(site, content, message):
    COOKIES.write_text(content)
    with pytest.raises(StavemillError, match=message) as error:
        crawl(site)
    assert PRIVATE not in str(error.value)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\t\n", " \n\n"])
def test_a_cookie_file_as_editors_leave_it(ending):
    lines = [
        "\ufeff# Cookies",
        "#HttpOnly_.a.invalid\tTRUE\t/\tTRUE\t0\t login \tx=y",
        "a.invalid\tFALSE\t/\tFALSE\t0\tempty",
    ]
    COOKIES.write_bytes(ending.join([*lines, ""]).encode())
    assert load_cookies(COOKIES, "a.invalid").get_dict() == {"login": "x=y", "empty": ""}


def test_addresses_must_name_one_host(site, other_server):
    for urls in ([site.url, other_server.url], ["sheetmusic/folk"], [site.url.replace("//", "//me:pw@")]):
        with pytest.raises(StavemillError, match="one host"):
            gather_site(urls, have_permission=True)
    assert site.requests == other_server.requests == []
