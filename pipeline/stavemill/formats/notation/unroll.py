"""The order in which a performer plays the written bars."""

from stavemill.formats.limits import MAX_BARS, check_limit
from stavemill.formats.notation.jumps import Route, find_routes
from stavemill.formats.notation.repeats import Repeats, Section, match_repeats
from stavemill.formats.notation.written import PlayOrder, WrittenScore


def play_order(score: WrittenScore, n_bars: int) -> PlayOrder:
    routes = find_routes(score, n_bars)
    if not routes and not score.endings and not any(signs.end_repeat for signs in score.signs.values()):
        return PlayOrder(list(range(n_bars)), [1] * n_bars)
    repeats = match_repeats(score, score.endings, n_bars)
    order = _Walk(score, repeats, routes, n_bars).run()
    played = set(order.bars)
    reached = [ending for ending in score.endings if ending.first in played or ending.first >= n_bars]
    if len(reached) < len(score.endings):
        # Music is written to be played: a bracket that no pass reaches is misnumbered or only a label.
        score.warnings.add("unreachable_ending")
        order = _Walk(score, match_repeats(score, reached, n_bars), routes, n_bars).run()
    return order


class _Walk:
    """A performer's way through the bars. Each jump is taken once, unless it lists its visits."""

    def __init__(
        self, score: WrittenScore, repeats: Repeats, routes: dict[int, list[Route]], n_bars: int
    ) -> None:
        self.score, self.repeats, self.routes, self.n_bars = score, repeats, routes, n_bars
        self.passes: dict[Section, int] = {}
        self.visits = [0] * n_bars
        self.taken: set[Route] = set()
        self.route: Route | None = None  # the latest jump, until its Fine or To Coda

    def run(self) -> PlayOrder:
        order = PlayOrder([], [])
        bar, repeating = 0, None
        stops = {route.stop for leaving in self.routes.values() for route in leaving}
        with_signs = {*self.repeats.starts, *self.repeats.ends, *self.repeats.endings, *self.routes, *stops}
        for _ in range(2 * MAX_BARS):
            if bar >= self.n_bars:
                check_limit(len(order.bars), MAX_BARS, "bars as played")
                return order
            if bar not in with_signs:
                self.visits[bar] += 1
                order.bars.append(bar)
                order.passes.append(self.visits[bar])
                bar += 1
                continue
            for section in self.repeats.starts.get(bar, ()):
                if section is not repeating:
                    self.passes.pop(section, None)
            repeating = None
            ending_pass = 0
            if bar in self.repeats.endings:
                ending, section = self.repeats.endings[bar]
                ending_pass = self._pass(section)
                if ending_pass not in ending.passes:
                    bar = ending.last + 1
                    continue
            self.visits[bar] += 1
            order.bars.append(bar)
            order.passes.append(max(self.visits[bar], ending_pass))
            bar, repeating = self._after(bar)
        check_limit(2 * MAX_BARS, MAX_BARS, "bars as played")
        return order

    def _skips_repeat(self, section: Section) -> bool:
        route = self.route
        if route is None or section.first > route.origin:
            return False
        # Endings with no repeat sign count the passes that the jump itself makes.
        return section.n_passes == 1 or not (route.with_repeats or section.repeats_after_jump)

    def _pass(self, section: Section) -> int:
        if not (self.route and self._skips_repeat(section)):
            return self.passes.get(section, 1)
        if self.route.stop in self.repeats.endings:
            ending, owner = self.repeats.endings[self.route.stop]
            if owner is section:
                return max(ending.passes)
        return section.final_pass

    def _will_repeat(self, section: Section | None) -> bool:
        return bool(section and not self._skips_repeat(section) and self._pass(section) < section.n_passes)

    def _is_last_time(self, bar: int) -> bool:
        if bar in self.repeats.endings:
            return not self._will_repeat(self.repeats.ends.get(bar))
        return not self._will_repeat(self.repeats.innermost.get(bar))

    def _after(self, bar: int) -> tuple[int, Section | None]:
        """The bar that follows, and the section if it is a repeat that leads there."""
        route = self.route
        if route and route.stop == bar and self._is_last_time(bar):
            self.route = None
            return (self._after_fine(route) if route.resume is None else route.resume), None
        for route in self.routes.get(bar, ()):
            untaken = route not in self.taken and self._is_last_time(bar)
            if self.visits[bar] in route.visits if route.visits else untaken:
                self.taken.add(route)
                self.route = route
                self.passes.clear()
                return route.target, None
        section = self.repeats.ends.get(bar)
        if section and self._will_repeat(section):
            self.passes[section] = self._pass(section) + 1
            return section.first, section
        return bar + 1, None

    def _after_fine(self, route: Route) -> int:
        """Bars after the jump are the next movement, whether or not the file marks one."""
        bar = max(route.origin, route.stop or 0) + 1
        if bar < self.n_bars and not (bar in self.score.signs and self.score.signs[bar].starts_movement):
            self.score.warnings.add("music_after_fine")
        return bar
