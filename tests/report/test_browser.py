"""Both pages in a real browser, at a phone's width."""

import shutil

import pytest

import leastwise as lw

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the browser tests need chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield (launched := playwright.chromium.launch(executable_path=CHROMIUM, args=quiet))
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a file, and afterwards checks that it fits the screen and made no complaint, dialog or request."""
    page, faults, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(path):
        page.goto(path.as_uri())
        return page

    yield open_file
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.close()


def test_the_table_sorts_and_filters(visit, table, tmp_path):
    model = lw.fit(table | {"copy": table["x"]}, "y ~ x + copy + z + g", "ols")
    model.report(tmp_path / "report.html")
    page, coefficients = visit(tmp_path / "report.html"), model.coefficients()
    terms = page.locator(".coefficients tbody tr:visible .name")
    assert terms.all_inner_texts() == coefficients["term"].to_list()
    for heading, column in [("Estimate", "estimate"), ("Std error", "std_error")]:
        for descending in (True, False):
            page.get_by_role("button", name=heading).click()
            expected = coefficients.sort(column, descending=descending, nulls_last=True)
            assert terms.all_inner_texts() == expected["term"].to_list()
    page.get_by_role("button", name="Term").click()
    assert terms.all_inner_texts() == sorted(coefficients["term"], key=str.lower)
    page.fill("#search", "oak")
    assert terms.all_inner_texts() == ["g[Oak]"]


def test_hostile_names_stay_text_and_every_picture_loads(visit, hostile, tmp_path):
    hostile.report(tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    terms = page.locator(".coefficients tbody .name").all_inner_texts()
    assert {"<script>alert(1)</script>", "g[$x^{$]", "g[</td><img src=x onerror=alert(2)>]"} <= set(terms)
    assert page.title() == "A model of $y^{$" and page.locator("script").count() == 1
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9


def test_every_slider_changes_its_picture_and_its_python(visit, demo_page):
    demos = visit(demo_page).locator(".demo").all()
    assert len(demos) == 6
    for demo in demos:
        for slider in demo.locator("input").all():
            seen = set()
            for place in ("0", slider.get_attribute("max"), slider.input_value()):
                slider.fill(place)
                picture = demo.locator("figure").first.inner_html()
                assert "NaN" not in picture
                seen.add((place, picture, demo.locator(".call").text_content()))
            places, pictures, calls = map(set, zip(*seen, strict=True))
            assert len(places) == len(pictures) == len(calls) > 1
