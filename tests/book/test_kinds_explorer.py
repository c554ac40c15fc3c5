"""The explorer `kinds` in Chromium: the power regroups the same pictures."""

from bayesncl_book import kinds


def test_the_power_regroups_the_same_pictures(browser):
    labels = kinds.sample().labels
    explorer = kinds.kinds_explorer({0: labels // 5, 0.6: labels})
    with browser.new_page(viewport={"width": 375, "height": 600}) as page:
        page.set_content(f"<!doctype html>{explorer.to_html()}")
        page.wait_for_selector("[data-explorer=kinds] output:not(:empty)")
        assert "20 kinds. Kind F1 is 100%" in page.locator("output").inner_text()
        before = page.locator(".kinds-box").count(), page.locator(".sheet-tile").count()
        page.locator("input[type=range][name=power]").press("Home")
        assert "4 kinds. Kind F1 is 33%" in page.locator("output").inner_text()
        assert (*before, page.locator(".kinds-box").count()) == (20, page.locator(".sheet-tile").count(), 4)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
