"""A studio on loopback, and a browser's hands and eyes."""

import threading
import time

from tests.browser import set_width

MARKUP = "<img src=x onerror=document.title='broken'>"
ESCAPE, DOWN, ENTER = "\ue00c", "\ue015", "\ue007"
KEY = "0123456789abcdef01234567"
DRAWN = "[...document.querySelectorAll(arguments[0])].filter(each => each.checkVisibility())"

# Keeps whatever a page hands to the loudspeakers, and lets a test move the music's clock on.
HOOKS = """
window.heard = [];
window.skipped = 0;
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when, offset) {
    heard.push({ sound: this.buffer, when, offset });
    start.call(this, when, offset);
};
const clock = Object.getOwnPropertyDescriptor(BaseAudioContext.prototype, "currentTime").get;
Object.defineProperty(BaseAudioContext.prototype, "currentTime", { get() { return clock.call(this) + skipped; } });
"""


class Served:
    """In this process, so that a test can hold up or break what is behind the page."""

    def __init__(self, runs, ratings, out):
        self.runs, self.ratings, self.out, self.port = runs, ratings, out, 0
        self.start()

    def start(self):
        from werkzeug.serving import make_server

        from stavemill.studio.guard import researcher_path, volunteers_path
        from stavemill.studio.server import create_app

        self.server = make_server(
            "127.0.0.1", self.port, create_app(self.runs, self.ratings, out=self.out, key=KEY), threaded=True
        )
        self.port = self.server.server_port
        self.address, self.test_address = (
            f"http://127.0.0.1:{self.port}{path(KEY)}" for path in (researcher_path, volunteers_path)
        )
        self.thread = threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True)
        self.thread.start()

    def stop(self):
        if self.thread.is_alive():
            self.server.shutdown()
            self.thread.join()


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.04)
    return result


class Page:
    def __init__(self, browser, downloads):
        self.browser, self.downloads = browser, downloads
        self.run, self.visit = browser.execute_script, browser.get
        self.hook_tab()

    def hook_tab(self):
        self.browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": HOOKS})

    def resize(self, width, height):
        set_width(self.browser, width, height)

    def texts(self, selector):
        """Of the matches that are drawn."""
        return self.run(f"return {DRAWN}.map(each => each.innerText)", selector)

    def find(self, selector):
        return until(lambda: self.run(f"return {DRAWN}[0]", selector))

    def text(self, selector):
        return until(lambda: self.texts(selector))[0]

    def wait_for(self, selector, words):
        until(lambda: any(words in text for text in self.texts(selector)))

    def wait_until_idle(self):
        until(lambda: self.run("return !document.querySelector('.busy, .settling')"))

    def is_uncovered(self, target):
        """Whether the middle of an element is on the screen, with nothing over it."""
        script = """
            const { x, y, width, height } = arguments[0].getBoundingClientRect();
            return arguments[0].contains(document.elementFromPoint(x + width / 2, y + height / 2));
        """
        return self.run(script, self.find(target) if isinstance(target, str) else target)

    def press(self, selector):
        target = self.find(f":is({selector}):not(:disabled)")
        self.run("arguments[0].scrollIntoView({block: 'center'})", target)
        until(lambda: self.is_uncovered(target))
        target.click()

    def choose(self, selector, label):
        from selenium.webdriver.support.ui import Select

        Select(self.find(selector)).select_by_visible_text(label)

    def value(self, selector):
        return self.run("return document.querySelector(arguments[0]).value", selector)

    def hands(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0)

    def play(self, seconds):
        """Press Play, and let some seconds of music pass at once."""
        n_before = self.run("return heard.length")
        self.press(".play")
        until(lambda: self.run("return heard.length") > n_before)
        self.run("skipped += arguments[0]", seconds)
