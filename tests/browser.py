"""A report in headless Chromium, used as a reader would use it."""

import shutil

import pandas as pd

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_PLOT = "(explorer.{}.plots.find((plot) => plot.name.includes(name)))"
_PIXEL = """([name, x, y]) => {
  const { element, view: { frame } } = %s;
  element.scrollIntoView({ block: "center" });
  const { left, top } = element.getBoundingClientRect();
  return [left + frame.x_scale.compute(x), top + frame.y_scale.compute(y)];
}"""


class Report:
    """A panel is named by a part of its label, and "map" is the map."""

    def __init__(self, browser, folder, address="", **options):
        self.page = browser.new_page(**{"viewport": {"width": 1400, "height": 900}} | options)
        self.page.set_default_timeout(30_000)
        self.errors, self.requests = [], []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto((folder / "report.html").as_uri() + address)
        self.page.wait_for_selector("body[data-ready]", state="attached")

    def _plot(self, name):
        return _PLOT.format("maps[0]" if name == "map" else "panels")

    def wait_for(self, name):
        """Until this item is in view."""
        self.page.wait_for_function(
            "(name) => byId('name').textContent === name && byId('item').ariaBusy === 'false'", arg=name
        )

    def pixel(self, name, x, y):
        return self.page.evaluate(_PIXEL % self._plot(name), [name, float(x), float(y)])

    def drag(self, name, start, end):
        # Bokeh takes a button that rests for 0.3 s for a long press, and on a busy machine ours may.
        self.page.evaluate("Bokeh.require('core/ui_gestures').UIGestures.press_threshold = 60_000")
        self.page.mouse.move(*self.pixel(name, *start))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(name, *end), steps=4)
        self.page.mouse.up()

    def limits(self, name):
        return self.page.evaluate(f"(name) => {self._plot(name)}.ranges.map(({{ min, max }}) => [min, max])", name)

    def figure(self, name):
        return self.page.locator(
            f"{'#explorer' if name == 'map' else '#item'} figure:has(.plot[aria-label*='{name}'])"
        ).first

    def key(self, name):
        return self.figure(name).locator("figcaption").inner_text()

    def table(self, where="#explorer"):
        cells = self.page.locator(f"{where} tbody tr").evaluate_all(
            "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
        )
        return pd.DataFrame(cells, columns=self.page.locator(f"{where} th button").all_inner_texts())

    def facts(self):
        return dict(zip(*(self.page.locator(f"#facts {tag}").all_inner_texts() for tag in ("dt", "dd"))))

    def saved(self, button):
        with self.page.expect_download() as download:
            button.click()
        return download.value.path()
