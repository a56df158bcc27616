"""Take docs/demo.png, the README's picture, of the demo's map page. It needs Playwright and Chromium."""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from jaxnorm import cli


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        cli.main(["demo", "--out", folder])
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1400, "height": 880}, offline=True)
        page.goto(Path(folder, "map.html").as_uri())
        page.wait_for_selector("body[data-chosen]")
        page.select_option("#kind", "structure")
        page.evaluate("choose(items[0], true)")
        page.screenshot(path=Path(__file__).parents[1] / "docs" / "demo.png", full_page=True)


if __name__ == "__main__":
    main()
